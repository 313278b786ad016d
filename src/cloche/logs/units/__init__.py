"""Stage 4: converting named channels to cloche's units.

In import order:

    inheritance         the units of a previous log
    inference           units that the range of the readings implies
    conversion          the entry point
"""
