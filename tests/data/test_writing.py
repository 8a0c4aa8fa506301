import os
import resource
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

from activesindy.data.writing import write_file, write_files


def test_a_full_disk_changes_no_file_and_leaves_no_draft(tmp_path):
    before = {tmp_path / "small": b"old", tmp_path / "large": b"older"}
    write_files(before)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        with pytest.raises(OSError, match=r"/large'"):
            write_files({tmp_path / "small": b"new", tmp_path / "large": bytes(200)})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_link_stays_a_link_and_a_private_file_private(tmp_path):
    (target := tmp_path / "target").touch(0o600)
    (link := tmp_path / "link").symlink_to(target)
    write_file(link, "µ")
    assert link.is_symlink()
    assert target.read_bytes() == "µ".encode()
    assert stat.S_IMODE(target.stat().st_mode) == 0o600


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with ThreadPoolExecutor(1) as pool:
        pool.submit(write_file, pipe, "text")
        assert pipe.read_text() == "text"
    assert pipe.is_fifo()


@pytest.mark.skipif(os.geteuid() == 0, reason="no file is read-only to root")
def test_a_read_only_file_is_refused(tmp_path):
    (path := tmp_path / "final").touch(0o400)
    with pytest.raises(PermissionError, match="final"):
        write_file(path, "text")
