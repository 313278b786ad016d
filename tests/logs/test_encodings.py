import io
import zipfile

import pytest
from pandas.testing import assert_frame_equal

from cloche import InputError
from cloche.messages import Option
from tests.logs.helpers import raises_code, read_contents

TEXT = "時間,溫度,濕度,CO2\n2024-03-13 10:00,20,80,500\n2024-03-13 10:10,21,81,510\n"


def test_big5_is_rejected_with_the_option_that_reads_it():
    with pytest.raises(InputError, match="encoding="):
        read_contents(TEXT.encode("big5"))
    assert list(read_contents(TEXT.encode("big5"), encoding="big5")) == ["air_temp", "air_rh", "co2"]


@pytest.mark.parametrize("encoding", ["utf-8", "ascii"])
def test_undecodable_bytes_are_rejected_with_the_file_and_the_encoding(encoding):
    with raises_code("logs.undecodable", file="log0.csv", encoding=encoding, offset=0, option=Option("encoding")):
        read_contents(TEXT.encode("big5"), encoding=encoding)


@pytest.mark.parametrize("encoding", ["utf-8", "gbk", "utf-16"])
def test_last_line_truncated_inside_a_character_is_read(climate, encoding):
    data = climate.set_axis(["温度", "湿度"], axis=1).assign(备注="正常").to_csv().rstrip().encode(encoding)[:-1]
    assert_frame_equal(read_contents(data), climate)
    assert_frame_equal(read_contents(data + bytes(64), encoding=encoding), climate)


@pytest.mark.parametrize(
    ("comment", "encoding"),
    [
        ("更换传感器，检查遮阳网", "utf-8"),
        ("更换传感器，检查遮阳网", "gbk"),
        ("好", "gbk"),
        ("Lüftung geprüft", "cp1252"),
        ("5°", "cp1252"),
    ],
)
@pytest.mark.parametrize("row", [250, 431])
def test_text_after_a_long_ascii_prefix_is_read(climate, comment, encoding, row):
    comments = ["x" * 1000] * len(climate)
    comments[row] = comment
    assert_frame_equal(read_contents(climate.assign(note=comments).to_csv().encode(encoding)), climate)


def test_archive_skips_a_binary_member_but_rejects_undecodable_text(climate):
    def build_zip(content):
        with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
            archive.writestr("log.csv", climate.to_csv())
            archive.writestr("other", content)
        return "export.zip", buffer.getvalue()

    log = read_contents(build_zip(bytes(range(256))), encoding="utf-8")
    assert_frame_equal(log, climate)
    assert [note["kind"] for note in log.attrs["notes"]] == ["skipped_file"]
    with raises_code("logs.undecodable", file="export.zip/other"):
        read_contents(build_zip(TEXT.encode("big5")), encoding="utf-8")


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf16_without_a_byte_order_mark_is_read(climate, encoding):
    text = climate.set_axis(["Temperature (°C)", "Humidity (%)"], axis=1).to_csv()
    assert_frame_equal(read_contents(text.encode(encoding)), climate)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_nul_padding_does_not_affect_detection(climate, encoding):
    text = climate.set_axis(["Temperature (°C)", "Humidity (%)"], axis=1).to_csv()
    assert_frame_equal(read_contents(text.encode(encoding) + bytes(4096)), climate)
