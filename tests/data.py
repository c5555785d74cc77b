"""Finds the public data sets, which are not part of the project."""

import csv
import hashlib
import os
from pathlib import Path

import pytest

FOLDER = Path(os.environ.get("IIHUM_DATA", Path(__file__).parents[2] / "shared" / "data"))


def data_file(name):
    if not (FOLDER / name).exists():
        pytest.skip(f"{name} is not in {FOLDER}; set IIHUM_DATA to the folder that holds it")
    return FOLDER / name


def export_file(name):
    """One of the small files in the shapes of shops' exports, which are kept beside the data sets."""
    return data_file(f"../exports/{name}").resolve()


def expected_rows():
    """The rows of expected.tsv: file, options, patterns and digest. Empty without the data."""
    path = FOLDER / "expected.tsv"
    lines = path.read_text().splitlines() if path.exists() else []
    return list(csv.DictReader(lines, delimiter="\t", quoting=csv.QUOTE_NONE))


def digest(patterns):
    """The digest of (items, Decimal or int utility, support) triples, as expected.tsv gives it."""
    lines = []
    for items, utility, support in patterns:
        amount = f"{utility:.12f}".rstrip("0").rstrip(".")
        lines.append(f"{' '.join(sorted(items))}\t{amount}\t{support}\n")
    return hashlib.sha256("".join(sorted(lines)).encode()).hexdigest()[:16]
