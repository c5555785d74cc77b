"""The image's compiled kernels. Run as a script, it compiles them.

Numba loads a cached kernel only for the very CPU model and features that it was compiled for, and only from
a folder that it can write. So the image compiles for whole classes of CPU, and lends a writable view.
"""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from llvmlite.binding import get_host_cpu_features

STORE = Path(sys.prefix, "kernels")

# LLVM's names for the classes, fastest first, with what each needs. AVX-512 would gain little.
_CLASSES = {
    "x86-64-v3": ("avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe", "popcnt", "sse4.2", "xsave"),
    "generic": (),
}


def _runnable() -> list[str]:
    try:
        features = get_host_cpu_features()
    except RuntimeError:  # LLVM cannot tell on some architectures
        features = {}
    return [name for name, needed in _CLASSES.items() if all(map(features.get, needed))]


def _variables(cpu: str, cache: Path | str) -> dict[str, str]:
    return {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": "", "NUMBA_CACHE_DIR": str(cache)}


@contextmanager
def lent() -> Iterator[None]:
    """Point Numba, before it is imported, at the fastest stored kernels that this CPU can run."""
    cpu = next(name for name in _runnable() if (STORE / name).exists())
    with TemporaryDirectory(prefix="iihum-") as cache:
        for stored in (STORE / cpu).glob("*/*"):
            folder = Path(cache, stored.parent.name)
            folder.mkdir(exist_ok=True)
            (folder / stored.name).symlink_to(stored)
        os.environ.update(_variables(cpu, cache))
        yield


def _compile() -> None:
    """Warming up runs the kernels, so it covers only the classes that the building machine belongs to."""
    command = [sys.executable, str(Path(__file__).with_name("warm.py"))]
    runs = [subprocess.Popen(command, env=os.environ | _variables(cpu, STORE / cpu)) for cpu in _runnable()]
    statuses = [run.wait() for run in runs]
    sys.exit(any(statuses))


if __name__ == "__main__":
    _compile()
