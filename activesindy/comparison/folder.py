"""The finished campaigns of a comparison, one small file each, so that an interrupted comparison resumes.

Each file also holds the `settings`: what each name stands for, as JSON values under labels such as "the budget".
Results from other systems, acquisitions or seeds may share the folder, but no label may stand for two things.
"""

import json
from collections.abc import Callable, Iterator
from hashlib import sha256
from pathlib import Path
from typing import Any, TypeVar

from activesindy.comparison.held_out import HeldOutRuns
from activesindy.comparison.problem import Problem
from activesindy.comparison.trial import Key, Rows
from activesindy.data.writing import write_file

Content = TypeVar("Content")

_ADVICE = "They cannot be mixed: use another path, or the earlier settings."


def load(folder: Path, settings: dict[str, Any]) -> Iterator[tuple[Key, Rows]]:
    """Read every finished campaign, or refuse if one was run under other settings."""
    folder.mkdir(parents=True, exist_ok=True)
    for path in sorted(folder.glob("campaign-*.json")):
        yield _read(path, settings, lambda stored: (Key(*stored["key"]), stored["rows"]))


def save(folder: Path, settings: dict[str, Any], key: Key, rows: Rows) -> None:
    """Store a campaign whole or not at all."""
    write_file(_path(folder, "campaign", key), json.dumps({"key": key, "settings": settings, "rows": rows}))


def held_out_runs(folder: Path, problem: Problem) -> HeldOutRuns:
    """Those that are stored, if the oracle still gives the same readings. If there are none, measure and store them."""
    path, settings = (
        _path(folder, "held-out", problem.name),
        {f"the space of {problem.name!r}": problem.space.to_json()},
    )
    if not path.exists():
        runs = HeldOutRuns.measure(problem)
        write_file(path, json.dumps({"settings": settings, **runs.to_json()}))
        return runs
    runs = _read(path, settings, lambda stored: HeldOutRuns.from_json(problem, stored))
    if not runs.is_reproduced():
        raise ValueError(
            f"{folder} holds results of another oracle called {problem.name!r}: this one does not reproduce a stored "
            f"run. {_ADVICE}"
        )
    return runs


def _path(folder: Path, kind: str, key: object) -> Path:
    # Names are the user's text, so they stay out of the file's name.
    return folder / f"{kind}-{sha256(json.dumps(key).encode()).hexdigest()[:16]}.json"


def _read(path: Path, settings: dict[str, Any], parse: Callable[[dict[str, Any]], Content]) -> Content:
    try:
        stored = json.loads(path.read_bytes())
        earlier = {label: stored["settings"].get(label, ours) for label, ours in settings.items()}
        # As text, because the order of a space's states matters and a tuple is as good as a list.
        changed = [label for label, ours in settings.items() if json.dumps(earlier[label]) != json.dumps(ours)]
        if not changed:
            return parse(stored)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise ValueError(f"{path} is damaged. Delete it, and its results will be computed again.") from error
    raise ValueError(
        f"{path.parent} holds results for which {changed[0]} was {earlier[changed[0]]}, but now it is "
        f"{settings[changed[0]]}. {_ADVICE}"
    )
