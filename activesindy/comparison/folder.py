"""The finished campaigns of a comparison, one small file each, so that an interrupted comparison resumes."""

import json
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

from activesindy.data.writing import write_file

Rows = list[dict[str, Any]]


class Key(NamedTuple):
    """Names one campaign of a comparison."""

    system: str
    acquisition: str
    seed: int


@dataclass(frozen=True)
class ResultFolder:
    """A folder of results.

    Attributes:
        folder: Where the files lie.
        settings: What each name stands for, as JSON values under labels such as "the system 'lorenz'". Results from
            other systems, acquisitions or seeds may share the folder, but no label may stand for two things.
    """

    folder: Path
    settings: dict[str, Any]

    def load(self) -> dict[Key, Rows]:
        """Read every finished campaign, or refuse if one was run under other settings."""
        self.folder.mkdir(parents=True, exist_ok=True)
        return dict(map(self._read, sorted(self.folder.glob("campaign-*.json"))))

    def save(self, key: Key, rows: Rows) -> None:
        """Store a campaign whole or not at all."""
        # Names are the user's text, so they stay out of the file's name.
        path = self.folder / f"campaign-{sha256(json.dumps(key).encode()).hexdigest()[:16]}.json"
        write_file(path, json.dumps({"key": key, "settings": self.settings, "rows": rows}))

    def _read(self, path: Path) -> tuple[Key, Rows]:
        try:
            stored = json.loads(path.read_bytes())
            key, settings, rows = Key(*stored["key"]), dict(stored["settings"]), stored["rows"]
        except (ValueError, LookupError, TypeError) as error:
            raise ValueError(f"{path} is damaged. Delete it, and its campaign will be run again.") from error
        for label, ours in self.settings.items():
            # As text, because the order of a space's states matters and a tuple is as good as a list.
            if json.dumps(theirs := settings.get(label, ours)) != json.dumps(ours):
                raise ValueError(
                    f"{self.folder} holds results for which {label} was {theirs}, but now it is {ours}. "
                    "They cannot be mixed: use another path, or the earlier settings."
                )
        return key, rows
