"""Carries out deploy/Dockerfile without Docker, in a folder that stands for its root."""

import json
import os
import re
import shutil
import stat
import sys
from pathlib import Path

from tests.deploy.tools import DEPLOY, find, need, run
from tests.processes import ROOT

IS_ROOT = os.geteuid() == 0


def _instructions():
    text = (DEPLOY / "Dockerfile").read_text().replace("\\\n", " ")
    return [line.split(" ", 1) for line in text.splitlines() if line and not line.startswith("#")]


def _copy_context(target):
    """What .dockerignore lets through. It leaves out everything, then lists exceptions."""
    lines = [line for line in (ROOT / ".dockerignore").read_text().splitlines() if not line.startswith("#")]
    assert lines[0] == "*"
    ignore = shutil.ignore_patterns(*(line.removeprefix("**/") for line in lines if line.startswith("**/")))
    for name in (line[1:] for line in lines if line.startswith("!")):
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, target / name, ignore=ignore)
        elif (ROOT / name).exists():
            shutil.copy(ROOT / name, target)


def _lay_base(base):
    """Stand in for the base image with the tests' Python, copied if it lies where only root may go."""
    version = re.search(r"FROM python:(\d+\.\d+)", (DEPLOY / "Dockerfile").read_text())[1]
    if not sys.version.startswith(f"{version}."):
        need(f"Python {version}, for which the image's dependencies are pinned")
    python, prefix = Path(sys.executable).resolve(), Path(sys.base_prefix).resolve()
    (base / "bin").mkdir(parents=True)
    (base / "bin/pip").symlink_to(Path(sys.executable).with_name("pip"))
    if IS_ROOT and not all(folder.stat().st_mode & stat.S_IXOTH for folder in python.parents):
        unused = shutil.ignore_patterns("site-packages", "test", "config-*", "*.opt-?.pyc")
        shutil.copytree(prefix / "lib", base / "lib", symlinks=True, ignore=unused)
        shutil.copy(python, base / "bin/python")
    else:
        (base / "bin/python").symlink_to(python)
    return {"PATH": f"{base}/bin:{os.defpath}", "LD_LIBRARY_PATH": f"{base}/lib"}


class Image:
    def __init__(self, root):
        self.root, self.settings = root, {}
        self.install, self.tmp, self._context = root / "opt/iihum", root / "tmp", root / "context"
        for folder, mode in ((root, 0o755), (self.tmp, 0o1777), (self._context, 0o700)):
            folder.mkdir(exist_ok=True)
            folder.chmod(mode)
        self._base_env = _lay_base(root / "base")
        _copy_context(self._context)
        for word, rest in _instructions():
            self._carry_out(word, re.sub(r"(?<![\w/])/(?=opt/|src\b)", f"{root}/", rest))
        run("chmod", "-R", "a-w", self.install)

    def _carry_out(self, word, rest):
        if word == "FROM":
            self.env = dict(self._base_env)
        elif word == "ENV":
            self.env |= dict(pair.split("=") for pair in rest.replace("$PATH", self.env["PATH"]).split())
        elif word == "RUN":
            run("sh", "-c", rest, cwd=self.root, env=os.environ | self.env, umask=0o022)
        elif word == "COPY" and rest.startswith("--from"):
            assert rest.split()[1:] == [str(self.install)] * 2
            shutil.rmtree(self.root / "src")  # the rest of that stage is left behind
        elif word == "COPY":
            source, target = rest.split()
            Path(target).parent.mkdir(exist_ok=True)
            run("cp", "-RT", self._context / source, target)
        else:
            self.settings[word] = json.loads(rest) if rest.startswith("[") else rest

    def command(self, *arguments, entrypoint=None, **env):
        """What `docker run` would start: with the image's user and variables and no others, on loopback."""
        user, group = self.settings["USER"].split(":")
        become = [find("setpriv"), f"--reuid={user}", f"--regid={group}", "--clear-groups"] if IS_ROOT else []
        env = self.env | {"HOME": self.install, "TMPDIR": self.tmp, "IIHUM_METRICS_HOST": "127.0.0.1"} | env
        start = [*(entrypoint or self.settings["ENTRYPOINT"]), *(arguments or self.settings["CMD"])]
        return [*become, "env", "-i", "-C", "/", *(f"{name}={value}" for name, value in env.items()), *start]
