import gzip
import io
import tarfile
import zipfile

import pytest
from pandas.testing import assert_frame_equal

import cloche
from cloche import InputError
from tests.logs.helpers import read_contents


def build_zip(files, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(data := io.BytesIO(), "w", method) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return data.getvalue()


def build_workbook(frame):
    frame.to_excel(data := io.BytesIO())
    return data.getvalue()


def build_tar():
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo("log.csv"))
    return data.getvalue()


def test_gzip_with_one_or_several_members_is_read(climate):
    parts = climate[:100].to_csv(), climate[100:].to_csv(header=False)
    assert_frame_equal(read_contents(("log.csv.gz", b"".join(gzip.compress(part.encode()) for part in parts))), climate)
    assert_frame_equal(read_contents(("log.xlsx.gz", gzip.compress(build_workbook(climate)))), climate)


def test_zip_logs_are_merged_and_other_members_are_noted(climate):
    files = {
        "export/": "",
        "export/early.csv": climate[:200].to_csv(),
        "export/late.xlsx": build_workbook(climate[200:]),
        "__MACOSX/export/._early.csv": b"\0\5\26\7",
        "README.txt": "Exported by the portal.",
        "chart.pdf": "%PDF-1.4",
        "sensors.csv": "id,height,offset\n1,2.5,0.1\n2,1.5,0.3\n",
    }
    log = read_contents(("export.zip", build_zip(files)))
    assert_frame_equal(log, climate)
    skipped_names = [note["text"].split()[0] for note in log.attrs["notes"]]
    assert skipped_names == ["export.zip/README.txt", "export.zip/chart.pdf", "export.zip/sensors.csv"]


def test_zip_member_names_are_used_like_file_names(climate):
    outside = (climate.air_temp - 9).to_frame("temperature").to_csv()
    data = build_zip({"a.csv": climate.to_csv(), "XXXXXXXXXX.csv": outside})
    from_windows = data.replace(b"XXXXXXXXXX", "室外气象站".encode("gbk"))
    for log in (
        read_contents(("a.zip", from_windows)),
        read_contents(("a.zip", data), columns={"out_temp": "XXXXXXXXXX.csv:2"}),
    ):
        assert log.out_temp.tolist() == pytest.approx(list(climate.air_temp - 9))
    daily = {f"{day}.csv": part.to_csv(date_format="%H:%M") for day, part in climate.groupby(climate.index.date)}
    assert_frame_equal(read_contents(("export 2024-04-01.zip", build_zip(daily))), climate)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (gzip.compress(b"time,temp\n" * 99, mtime=0)[:-12] + bytes(4), "damaged"),
        (build_zip({"a.csv": "time,temp\n"})[:-30], "damaged"),
        (build_zip({"a.csv": "time,temp\n"}, zipfile.ZIP_BZIP2), "Unpack"),
        (build_zip({"a.zip": build_zip({"a.csv": "time,temp\n"})}), "If it is an archive, unpack it"),
        (build_zip({"a/": ""}), "no files"),
        (build_zip({"a.txt": "Nothing was logged."}), "no rows"),
        (build_tar(), "Unpack"),
    ],
    ids=range(7),
)
def test_unreadable_archive_is_rejected_with_its_cause(data, cause):
    with pytest.raises(InputError, match=f"export.*{cause}"):
        read_contents(("export", data))


@pytest.mark.parametrize(
    "data",
    [gzip.compress(bytes(2000)), gzip.compress(bytes(600)) * 2, build_zip({"a": bytes(600), "b": bytes(600)})],
    ids=["gzip", "appended gzip", "zip"],
)
def test_size_limit_applies_to_the_uncompressed_size(monkeypatch, data):
    monkeypatch.setattr("cloche.logs.files.sources.MAX_BYTES", 1000)
    with pytest.raises(InputError, match="more than the limit"):
        read_contents(data)


@pytest.mark.parametrize("open_arguments", [{"mode": "rb"}, {"encoding": "big5"}])
def test_open_file_is_read_like_its_path(climate, tmp_path, open_arguments):
    climate.set_axis(["溫度", "濕度"], axis=1).to_csv(path := tmp_path / "house.csv", encoding="big5")
    with path.open(**open_arguments) as file:
        log = cloche.read(file, encoding="big5")
        with pytest.raises(InputError, match=r"house\.csv.*seek\(0\)"):
            cloche.read(file)
    assert_frame_equal(log, climate)
    assert log.attrs["files"] == ["house.csv"]
    with pytest.raises(InputError, match="closed file"):
        cloche.read(file)


def test_in_memory_files_are_read_and_other_objects_are_rejected(climate):
    assert_frame_equal(
        cloche.read([io.StringIO(climate[:99].to_csv()), io.BytesIO(build_workbook(climate[99:]))]), climate
    )
    for invalid_source in (climate, [climate], b"time,temp", None):
        with pytest.raises(InputError, match="a path or an open file"):
            cloche.read(invalid_source)
