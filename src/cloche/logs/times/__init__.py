"""Stage 2: from a table's time columns to a timeline.

In import order:

    parsing             date and clock text -> seconds, for each possible date order
    formats             which time format a column has, if any
    implicit_dates      dates for rows that have only a clock time
    components          times that are split into year, month, day and hour columns
    local_clock         the local time, in a table that also has UTC
    detection           which columns contain the time
    side_by_side        splitting a sheet into adjacent tables that each have a time column
    twelve_hour_clock   missing or unknown words for AM and PM
    swapped_dates       day and month that a spreadsheet has swapped
    timeline            UTC offsets, daylight saving time and the order of the rows
    issue_times         when each row of a weather forecast was issued
    alignment           the entry point, which processes all tables together
"""
