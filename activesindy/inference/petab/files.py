"""The files of a problem as text, which is also the form in which a campaign stores them."""

from pathlib import Path
from typing import Any

import yaml

Files = dict[str, dict[str, str]]
"""For each of `KINDS`, the text of its files by their names."""

KINDS = ("sbml_files", "parameter_file", "condition_files", "observable_files", "measurement_files")


def read_files(path: Path) -> Files:
    """The files that a problem's YAML file lists."""
    try:
        listed = _listed(yaml.safe_load(_text(path)))
    except (yaml.YAMLError, RecursionError) as error:
        raise ValueError(f"{path.name} is not a YAML file that can be read: {' '.join(str(error).split())}") from None
    files: Files = {}
    for kind in KINDS:
        names = [names] if isinstance(names := listed.get(kind), str) else names
        if not names or not isinstance(names, list) or not all(isinstance(name, str) for name in names):
            raise ValueError(f"The problem needs one or more file names under {kind}.")
        if remote := [name for name in names if "://" in name]:
            raise ValueError(f"{kind} lists the URL {remote[0]}, and nothing is fetched. Download the file first.")
        if len(set(names)) < len(names):
            raise ValueError(f"{kind} lists a file twice.")
        files[kind] = {name: _text(path.parent / name) for name in names}
    return files


def _listed(description: Any) -> dict[str, Any]:
    """The entries of a description and of its one problem."""
    match description:
        case {"format_version": version} if not isinstance(version, str | float | int) or f"{version}."[:2] != "1.":
            raise ValueError("Only format_version 1 of PEtab is supported.")
        case {"extensions": extensions} if extensions:
            raise ValueError("PEtab's extensions are not supported.")
        case {"problems": [{"mapping_files": [_, *_]}]}:
            raise ValueError("PEtab's mapping_files are not supported.")
        case {"problems": [_, _, *_] | [{"sbml_files": [_, _, *_]}]}:
            raise ValueError("Several problems or sbml_files in one description are not supported.")
        case {"format_version": _, "problems": [dict() as problem]}:
            return {**description, **problem}
    raise ValueError("The YAML file of a PEtab problem needs a format_version, a parameter_file and problems.")


def _text(path: Path) -> str:
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {path}.")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError(f"{path.name} is not text in UTF-8, as PEtab's files must be.") from None
