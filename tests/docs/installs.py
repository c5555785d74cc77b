"""Installs the last commit as users would, outside the checkout, and uses it: `make check-package`.

It downloads the dependencies and compiles twice, so it takes minutes and is not among the tests.
As root it also changes to another user; `ARGS=/usr/bin/python3` names a Python that this user may run.
"""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.processes import ROOT

PYTHON = sys.argv[1] if sys.argv[1:] else sys.executable  # one that any user may run
NOBODY = {"user": 65534, "group": 65534, "extra_groups": []}  # to root, nothing is read-only


def pip(python, *arguments):
    subprocess.run([python, "-m", "pip", "--quiet", "--disable-pip-version-check", *arguments], check=True)


def install(folder, requirement):
    subprocess.run([PYTHON, "-m", "venv", folder], check=True)
    pip(folder / "bin/python", "install", requirement)
    return folder


def use(name, environment, home, **user):
    """Only the first command may compile."""
    home.mkdir()
    home.chmod(0o777)
    shutil.copy(ROOT / "examples/orders.csv", home)
    for number, (arguments, wanted) in enumerate(
        [
            ("mine orders.csv", "coffee + mug"),
            ("mine orders.csv", "coffee + mug"),
            ("demo --seconds 10", "charcoal"),
        ]
    ):
        began, command = time.monotonic(), [environment / "bin/iihum", *arguments.split()]
        ran = subprocess.run(command, cwd=home, env={"HOME": home}, capture_output=True, text=True, **user)
        assert ran.returncode == 0, ran.stderr
        assert wanted in ran.stdout, ran.stdout
        assert ("First start" in ran.stderr) == (number == 0), ran.stderr
        print(f"{name}: iihum {arguments} took {time.monotonic() - began:.1f} s", flush=True)


def check(folder):
    folder.chmod(0o755)
    use("git URL", install(folder / "from-git", f"git+{ROOT.as_uri()}"), folder / "first")

    pip(sys.executable, "wheel", "--no-deps", "--wheel-dir", folder, f"git+{ROOT.as_uri()}")
    environment = install(folder / "from-wheel", next(folder.glob("*.whl")))
    subprocess.run(["chmod", "-R", "a+rX,a-w", environment], check=True)
    use("read-only wheel", environment, folder / "second", **(NOBODY if os.geteuid() == 0 else {}))
    assert not list(environment.rglob("*.nbi")), "kernels were written into the install"


if __name__ == "__main__":
    with TemporaryDirectory() as temporary:
        check(Path(temporary))
