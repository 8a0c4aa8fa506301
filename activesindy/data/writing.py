"""Writing files so that a full disk, a kill or a power cut leaves the old content or the new, and nothing between."""

import errno
import os
import shutil
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from secrets import token_hex

if sys.platform == "darwin":
    import fcntl


def write_file(path: str | os.PathLike[str], content: str | bytes) -> None:
    """Replace a file in one step. Text is written as UTF-8."""
    write_files({Path(path): content.encode() if isinstance(content, str) else content})


def write_files(contents: Mapping[Path, bytes]) -> None:
    """Replace files in order, and none until all the new ones are on the disk. Links and permissions are kept."""
    drafts: dict[Path, Path] = {}
    try:
        for path, content in contents.items():
            if path.exists() and not path.is_file():  # A pipe or a device has no content to keep.
                path.write_bytes(content)
                continue
            target = path.resolve()
            drafts[target] = target.with_name(f".activesindy-{token_hex(8)}.partial")
            with _errors_naming(path):
                _write_draft(drafts[target], content, target)
        for target, draft in drafts.items():
            with _errors_naming(target):
                draft.replace(target)
            _sync_folder(target.parent)
    finally:
        for draft in drafts.values():
            with suppress(OSError):
                draft.unlink()


def _write_draft(draft: Path, content: bytes, target: Path) -> None:
    if target.exists() and not os.access(target, os.W_OK):  # A rename would ignore the file's protection.
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
    with draft.open("xb") as file:
        with suppress(OSError):  # The target may be new, or on a disk that has no permissions.
            shutil.copymode(target, draft)
        file.write(content)
        file.flush()
        _sync(file.fileno())


def _sync_folder(folder: Path) -> None:
    with suppress(OSError):  # Windows and some network disks cannot sync a folder.
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            _sync(descriptor)
        finally:
            os.close(descriptor)


def _sync(descriptor: int) -> None:
    os.fsync(descriptor)
    if sys.platform == "darwin":  # There, fsync leaves the data in the drive's own cache.
        with suppress(OSError):
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)


@contextmanager
def _errors_naming(path: Path) -> Iterator[None]:
    """Make an error name the user's file, and not the draft."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
