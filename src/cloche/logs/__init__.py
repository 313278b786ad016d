"""Reading the files that loggers write into a clean log on a regular grid.

The sub-packages form a pipeline. Each imports only from the entries before it in this list:

    vocabulary/     header words, units and cell values, from vocabulary.toml
    (shared types)  `timestamps`, `notes`, `metadata` (the schema of `log.attrs`) and `options`
    files/          paths, archives and bytes -> tables of cells
    times/          a table's time columns -> a timeline
    columns/        the other columns -> named channels, one for each sensor
    units/          channels -> cloche's units
    cleaning/       channels -> one series for each column, without faults, on a regular grid
    pipeline        the sequence of those stages
    former_names    the names that a saved model expects
    reading         the entry points

Other packages import from this module only, except the file readers in `cloche.weather`, which reuse the stages.
"""

lazy from cloche.logs.cleaning.grid import choose_step
lazy from cloche.logs.columns.channel import PROBE_SEPARATOR, Channel, select_primary_channels
lazy from cloche.logs.files.archives import extract_files, is_hidden
lazy from cloche.logs.files.limits import check_byte_count
lazy from cloche.logs.files.numbers import parse_numbers
lazy from cloche.logs.files.table import InputFile
lazy from cloche.logs.former_names import add_former_names
lazy from cloche.logs.options import ReadOptions
lazy from cloche.logs.reading import clean_readings, normalize_readings, read, read_raw_readings
lazy from cloche.logs.vocabulary.headers import parse_header
lazy from cloche.logs.vocabulary.terms import MISSING_TOKENS
lazy from cloche.logs.vocabulary.text import normalize_key
lazy from cloche.logs.vocabulary.units import UNITS, Unit, find_unit

__all__ = [
    "MISSING_TOKENS",
    "PROBE_SEPARATOR",
    "UNITS",
    "Channel",
    "InputFile",
    "ReadOptions",
    "Unit",
    "add_former_names",
    "check_byte_count",
    "choose_step",
    "clean_readings",
    "extract_files",
    "find_unit",
    "is_hidden",
    "normalize_key",
    "normalize_readings",
    "parse_header",
    "parse_numbers",
    "read",
    "read_raw_readings",
    "select_primary_channels",
]
