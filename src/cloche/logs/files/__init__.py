"""Stage 1: from paths, open files and archives to tables of unparsed cells.

In import order:

    limits, table, encoding     size limits; the `InputFile` and `Table` types; decoding to UTF-8
    cells, numbers              classifying cells, and parsing a column as numbers
    layout                      locating the headers and the first data row
    fixed_width                 text that is aligned by position
    delimited                   CSV and other delimited text
    dataframes, spreadsheets    Parquet and DataFrames; workbooks and HTML tables
    archives                    gzip and zip
    compound_cells              cells that contain several values
    sources                     the entry point, which detects each file's format
"""
