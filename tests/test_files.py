import errno
import os

import pytest

from cloche import InputError
from cloche.files import write_atomically


def test_a_full_disk_leaves_the_earlier_file_and_no_temporary_file(tmp_path, monkeypatch):
    def raise_disk_full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    (tmp_path / "out.csv").write_bytes(b"earlier")
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(InputError, match="Free some space"):
        write_atomically(tmp_path / "out.csv", b"later")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"earlier"]


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX links and permissions")
def test_a_link_is_followed_and_a_private_file_stays_private(tmp_path):
    real, link = tmp_path / "real.csv", tmp_path / "link.csv"
    real.touch(mode=0o600)
    link.symlink_to(real)
    write_atomically(link, b"later")
    assert (link.is_symlink(), real.read_bytes(), real.stat().st_mode & 0o777) == (True, b"later", 0o600)
