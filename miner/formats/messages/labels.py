"""The labels that come with the lines of messages."""

from collections import Counter, defaultdict

import numpy as np

from miner.formats.limits import MAX_NAME_LENGTH
from miner.formats.messages.records import Records
from miner.native.arrays import Int32Array

_MOST_ITEMS = 2**18  # that are remembered


def clean_label(label: object) -> str:
    text = label.strip() if type(label) is str else ""
    return text if len(text) <= MAX_NAME_LENGTH and text.isprintable() else ""


class Labels:
    """An item keeps its label until another has come on two lines, and more often than that one."""

    def __init__(self) -> None:
        self._known: dict[str, str] = {}
        self._rivals: dict[str, str] = {}  # that have come once since

    def read(self, records: Records, path: str, item: Int32Array, names: list[str]) -> dict[str, str]:
        """Those of these lines' items. All of an item's lines are read only if its last one differs."""
        if not records.has_any(path):
            return {}
        if len(self._known) > _MOST_ITEMS:
            self._known, self._rivals = {}, {}
        known, last = self._known, np.full(len(names) + 1, -1)
        last[item] = np.arange(len(item))
        codes = np.flatnonzero(last[:-1] >= 0)
        present = list(map(names.__getitem__, codes.tolist()))
        differs = [
            known.get(name) != label
            for name, label in zip(present, records.values(path, last[codes]), strict=True)
        ]
        counts: dict[str, Counter[str]] = defaultdict(Counter)
        lines = np.flatnonzero(np.isin(item, codes[differs])) if any(differs) else codes[:0]
        for code, label in zip(item[lines].tolist(), records.values(path, lines), strict=True):
            if text := clean_label(label):
                counts[names[code]][text] += 1
        rivals = {name: self._rivals.pop(name) for name in self._rivals.keys() & present}
        for name, found in counts.items():
            [(label, count)] = found.most_common(1)
            if name not in known or count > 1 or rivals.get(name) == label:
                known[name] = label
            elif label != known[name]:
                self._rivals[name] = label
        return {name: known[name] for name in present if known.get(name, name) != name}
