"""Builds deploy/Dockerfile and runs the image: with Docker where an engine answers, else with buildah."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import uuid
import zlib
from ast import literal_eval
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.broker import docker_answers
from tests.deploy.tools import DEPLOY, need, run
from tests.processes import ROOT

DOCKERFILE = DEPLOY / "Dockerfile"
BASE = re.search(r"^FROM (\S+)", DOCKERFILE.read_text(), re.MULTILINE)[1]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "iihum")

# What the official Python image adds to Debian's smallest install.
_BASE_PACKAGES = "python3,python3-pip,python-is-python3,ca-certificates,netbase,tzdata"
# Downloads, and the files that name the mirror or this machine.
_NOT_IN_BASE = "dev/*", "var/cache/apt/*", "var/lib/apt/lists/*", "var/log/*", "etc/apt/sources.list"
_NOT_IN_BASE += "etc/resolv.conf", "etc/hostname"
_PIP_SETTINGS = "index-url", "extra-index-url", "trusted-host", "proxy", "default-timeout", "timeout"


def pip_settings():
    """This machine's, from its files and then its variables."""
    lines = run(sys.executable, "-m", "pip", "config", "list").splitlines()
    found = [re.fullmatch(r"(global|install|:env:)\.([\w-]+)=(.*)", line) for line in lines]
    by_strength = sorted(filter(None, found), key=lambda match: match[1] == ":env:")
    return {match[2]: " ".join(literal_eval(match[3]).split()) for match in by_strength}


def _pip_secrets(folder):
    """The options that have the build's pip use the same index as this machine's."""
    settings = pip_settings()
    lines = ["[global]", *(f"{name} = {settings[name]}" for name in _PIP_SETTINGS if name in settings)]
    secrets = {"pip.conf": folder / "pip.conf"}
    if "cert" in settings:
        lines.append("cert = /run/secrets/ca.pem")
        secrets["ca.pem"] = settings["cert"]
    secrets["pip.conf"].write_text("\n".join(lines))
    return [f"--secret=id={name},src={path}" for name, path in secrets.items()]


def _debian_mirror(suite):
    """This machine's. Without one, debootstrap takes its default."""
    if not shutil.which("apt-get"):
        return []
    wanted = "Origin: Debian", f"Codename: {suite}"
    return run("apt-get", "indextargets", "--format", "$(REPO_URI)", *wanted).split()[:1]


def _debian_with_python():
    """A tar file of the base image's release of Debian, with Debian's Python. It is made once."""
    suite = BASE.rpartition("-")[2]
    archive = CACHE / f"{suite}-{zlib.crc32(repr((_BASE_PACKAGES, _NOT_IN_BASE)).encode()):08x}.tar"
    if not archive.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=CACHE) as folder:
            root, draft = Path(folder, "root"), Path(folder, "root.tar")
            options = "--variant=minbase", f"--include={_BASE_PACKAGES}"
            # With mounts of its own, so that an interrupted run leaves no /proc in the folder.
            run("unshare", "--mount", "debootstrap", *options, suite, root, *_debian_mirror(suite))
            left_out = [f"--exclude=./{pattern}" for pattern in _NOT_IN_BASE]
            run("tar", "--create", "--file", draft, "--directory", root, *left_out, ".")
            draft.replace(archive)
    return archive


class Image:
    """`config` is the built image's. Its containers see `data` as /data, read-only, and `tmp` as /tmp."""

    def __init__(self, folder):
        self.folder, self.name = folder, f"iihum-test-{uuid.uuid4().hex[:10]}"
        self.data, self.tmp, self.empty = folder / "data", folder / "tmp", folder / "empty"
        for made, mode in (self.data, 0o755), (self.tmp, 0o1777), (self.empty, 0o755):
            made.mkdir()
            made.chmod(mode)
        self._build_options = ["--file", DOCKERFILE, "--tag", self.name, *_pip_secrets(folder), ROOT]

    def command(self, *arguments, entrypoint=None, has_tmp=True, **env):
        """What starts a container as the image's own user, on this machine's loopback."""
        env = {"IIHUM_METRICS_HOST": "127.0.0.1"} | env
        options = ["--network=host", f"--volume={self.data}:/data:ro"]
        options += [f"--volume={self.tmp if has_tmp else self.empty}:/tmp"]
        options += [f"--env={name}={value}" for name, value in env.items()]
        return self._command(options, entrypoint, arguments)


class DockerImage(Image):
    def build(self):
        run("docker", "build", *self._build_options)
        self.description = run("docker", "inspect", self.name) + run(
            "docker", "history", "--no-trunc", self.name
        )
        self.config = json.loads(run("docker", "inspect", "--format", "{{json .Config}}", self.name))

    def _command(self, options, entrypoint, arguments):
        options += ["--rm", "--read-only", "--cap-drop=ALL", f"--label={self.name}"]
        if entrypoint:
            options.append(f"--entrypoint={entrypoint[0]}")
            arguments = [*entrypoint[1:], *arguments]
        return ["docker", "run", *options, self.name, *arguments]

    def stop(self, process):
        """The exit status of a container after SIGTERM."""
        return process.stop()

    def remove(self):
        """Killing `docker run` does not end its container."""
        if left := run("docker", "ps", "--quiet", "--filter", f"label={self.name}").split():
            run("docker", "rm", "--force", *left)
        run("docker", "rmi", "--force", self.name)


class BuildahImage(Image):
    """It needs no engine and no registry: the base is made here, and given the official image's name."""

    @property
    def _buildah(self):
        """With a store of its own, so that the stand-in never passes for the official image elsewhere."""
        store = [f"--root={self.folder}/store", f"--runroot={self.folder}/run", "--storage-driver=vfs"]
        return ["buildah", *store]

    def build(self):
        base = run(*self._buildah, "from", "scratch").strip()
        run(*self._buildah, "add", base, _debian_with_python(), "/")
        run(*self._buildah, "config", "--env=PATH=/usr/local/bin:/usr/sbin:/usr/bin", base)
        run(*self._buildah, "commit", "--rm", base, BASE)
        run(*self._buildah, "build", "--isolation=chroot", "--pull-never", *self._build_options)
        self.description = run(*self._buildah, "inspect", "--type=image", self.name)
        self.config = json.loads(self.description)["OCIv1"]["config"]
        self._container = run(*self._buildah, "from", "--pull-never", self.name).strip()

    def _command(self, options, entrypoint, arguments):
        # buildah has no read-only root. Besides /tmp, this is the folder that every user could write.
        options += ["--isolation=chroot", f"--volume={self.empty}:/var/tmp"]
        start = entrypoint or self.config["Entrypoint"]  # which `buildah run` would pass over
        return [*self._buildah, "run", *options, self._container, "--", *start, *arguments]

    def stop(self, process):
        """`buildah run` would turn the signal into a kill, so it goes to the program that buildah started."""
        pid = process.popen.pid
        while "buildah" in Path(f"/proc/{pid}/cmdline").read_text():
            lists = Path(f"/proc/{pid}/task").glob("*/children")
            [pid] = [int(child) for path in lists for child in path.read_text().split()]
        os.kill(pid, signal.SIGTERM)
        return process.wait()

    def remove(self):
        """The store goes with the folder."""


def _builder():
    chosen = os.environ.get("IIHUM_TEST_BUILDER")
    if chosen == "docker" or (not chosen and shutil.which("docker") and docker_answers()):
        return DockerImage
    has_tools = all(map(shutil.which, ["buildah", "debootstrap", "unshare"]))
    if has_tools and subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode == 0:
        return BuildahImage
    return need("a Docker engine, or buildah and debootstrap as a root user who may mount")


@contextmanager
def built_image():
    builder = _builder()
    with TemporaryDirectory() as folder:  # pytest would keep its own folder, with gigabytes of layers
        image = builder(Path(folder))
        image.build()
        try:
            yield image
        finally:
            image.remove()
