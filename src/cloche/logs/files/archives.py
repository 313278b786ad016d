"""Extracting the files of a gzip or zip archive."""

import gzip
import io
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import PurePosixPath

from cloche.errors import InputError
from cloche.logs.files.encoding import detect_encoding
from cloche.logs.files.limits import check_byte_count, format_byte_count
from cloche.logs.files.table import InputFile

GZIP_MAGIC, ZIP_MAGIC = b"\x1f\x8b", b"PK\x03\x04"

_WORKBOOK_MEMBERS = {"[Content_Types].xml", "xl/workbook.xml", "META-INF/manifest.xml"}
_CORRUPTION_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, OSError, ValueError, NotImplementedError)
_ENCRYPTED_FLAG, _UTF8_NAME_FLAG = 0x1, 0x800


def extract_files(file: InputFile, limit: int) -> Iterator[InputFile]:
    """Yield the members of an archive, up to `limit` bytes in total. Yield any other file or a workbook unchanged."""
    try:
        if file.data.startswith(GZIP_MAGIC):
            yield _extract_gzip(file, limit)
        elif file.data.startswith(ZIP_MAGIC):
            yield from _extract_zip(file, limit)
        else:
            yield file
    except InputError:
        raise
    except _CORRUPTION_ERRORS as error:
        raise InputError("logs.damaged_archive", file=file.name, detail=str(error)) from error


def is_hidden(path: str) -> bool:
    """Return whether `path` is a dotfile, macOS archive metadata, or the ~$ lock file of an open Excel workbook."""
    return any(part.startswith((".", "~$", "__MACOSX")) and part != ".." for part in PurePosixPath(path).parts)


def _extract_gzip(file: InputFile, limit: int) -> InputFile:
    # The last four bytes are the uncompressed size, unless that exceeds 4 GB or the file was appended to.
    declared_size = int.from_bytes(file.data[-4:], "little")
    if declared_size > limit:
        raise InputError("logs.gzip_too_large", file=file.name, limit=format_byte_count(limit))
    stream = gzip.GzipFile(fileobj=io.BytesIO(file.data))
    data = stream.read(declared_size)
    while stream.read(2**18):  # Measure the remainder before loading it into memory.
        check_byte_count(file.name, stream.tell(), limit)
    if stream.tell() > declared_size:
        stream.rewind()
        data = stream.read()
    return InputFile(file.name, data)


def _extract_zip(file: InputFile, limit: int) -> Iterator[InputFile]:
    archive = zipfile.ZipFile(io.BytesIO(file.data))
    if _WORKBOOK_MEMBERS & set(archive.namelist()):
        yield file
        return
    check_byte_count(file.name, sum(member.file_size for member in archive.infolist()), limit)
    members = [member for member in archive.infolist() if not member.is_dir() and not is_hidden(member.filename)]
    if not members:
        raise InputError("logs.empty_archive", file=file.name)
    for member in members:
        # zipfile bounds its output only for deflate, which nearly every program writes.
        if member.flag_bits & _ENCRYPTED_FLAG or member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise InputError("logs.unsupported_zip", file=file.name)
        yield InputFile(f"{file.name}/{_decode_name(member)}", archive.open(member).read(member.file_size + 1))


def _decode_name(member: zipfile.ZipInfo) -> str:
    if member.flag_bits & _UTF8_NAME_FLAG:
        return member.filename
    # Windows writes names in its local code page, such as GBK, and zipfile decodes them as cp437.
    encoded = member.filename.encode("cp437")
    return encoded.decode(detect_encoding(encoded), errors="backslashreplace")
