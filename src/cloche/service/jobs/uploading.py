"""The job that reads uploaded files."""

from itertools import accumulate

import pandas as pd

from cloche.errors import InputError
from cloche.logs import check_byte_count, extract_files, read_raw_readings
from cloche.messages import Message
from cloche.service.config import MAX_UPLOAD_MB
from cloche.service.ingest.uploads import Upload

_MAX_UPLOAD_BYTES = MAX_UPLOAD_MB * 2**20


def read_upload(upload: Upload) -> pd.DataFrame:
    """Return the readings with cloche's column names and units, not yet cleaned. `attrs` describe how they were read.

    Times without a zone stay so, which allows a house's zone to be corrected later.
    """
    # A small archive can expand to more than the service's memory.
    sizes = (len(member.data) for file in upload.files for member in extract_files(file, _MAX_UPLOAD_BYTES))
    for total_size in accumulate(sizes):
        check_byte_count(Message("service.the_upload"), total_size, _MAX_UPLOAD_BYTES)
    options = upload.options
    defaults = {"columns": options.default_columns, "units": options.default_units}
    readings = read_raw_readings(
        upload.files,
        columns=options.columns,
        units=options.units,
        date_order=options.date_order,
        decimal=options.decimal,
        encoding=options.encoding,
        timezone=options.timezone,
        house=options.house,
        like={"options": {keyword: values for keyword, values in defaults.items() if values}},
    )
    if readings.empty:
        raise InputError("service.empty_upload")
    return readings
