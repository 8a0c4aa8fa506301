"""The files that commands write. They are checked before the work, which may be long, rather than after it."""

from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING

from activesindy.data.writing import write_file

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def check_destination(path: Path, others: list[Path], overwrite: bool) -> None:
    """Refuse a file that cannot be written, one of the `others` that the command uses, or one that would be lost."""
    if not path.parent.is_dir():
        raise ValueError(f"Cannot save to {path}: there is no folder {path.parent}.")
    if any(
        path.resolve() == file.resolve() or (path.exists() and file.exists() and path.samefile(file)) for file in others
    ):
        raise ValueError(f"{path} is one of the recordings, or another of this command's files. Choose another name.")
    if path.exists() and not overwrite:
        raise ValueError(f"{path} exists. Choose another name, or add --overwrite.")


def check_picture(option: str, path: Path | None) -> None:
    if path and path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise ValueError(f"{option} takes a .png, .svg or .pdf file, not {path}.")


def write_picture(path: Path, figure: "Figure") -> None:
    figure.savefig(picture := BytesIO(), format=path.suffix[1:], dpi=120)
    write_file(path, picture.getvalue())
