"""The wheel is whole. `make check-package` goes on to install it."""

import re
import sys
import tomllib
import zipfile
from importlib.metadata import packages_distributions

import grimp
from hatchling.builders.wheel import WheelBuilder

from tests.processes import ROOT


def test_the_wheel_holds_the_sources_and_nothing_else(tmp_path):
    [wheel] = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    names = set(zipfile.ZipFile(wheel).namelist())
    about = {name.partition("/")[2] for name in names if ".dist-info/" in name}
    files = [path for package in ("miner", "worker") for path in (ROOT / package).rglob("*.*")]
    sources = {path.relative_to(ROOT).as_posix() for path in files if "__pycache__" not in path.parts}
    assert {name for name in names if ".dist-info/" not in name} == sources
    assert {"miner/py.typed", "worker/py.typed"} <= names
    assert {"licenses/LICENSE", "entry_points.txt"} <= about


def test_every_imported_library_is_a_dependency_and_the_reverse():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    declared = {re.match(r"[\w-]+", requirement)[0] for requirement in project["dependencies"]}
    graph = grimp.build_graph("miner", "worker", include_external_packages=True, cache_dir=None)
    imported = {name for name in graph.modules if "." not in name} - {
        "miner",
        "worker",
        *sys.stdlib_module_names,
    }
    homes = packages_distributions()
    used = {homes[name][0].lower().replace("_", "-") for name in imported - {"google"}}  # the Protobuf extra
    brought_along = {"llvmlite", "fastavro", "httpx"}  # by Numba, and by the extra for Avro
    assert used - brought_along == declared - {"tzdata", "httptools", "uvloop"}  # Uvicorn loads these two
