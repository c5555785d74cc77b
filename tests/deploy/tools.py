"""The outside programs that check deploy/."""

import json
import os
import re
import shutil
import subprocess
from functools import cache
from pathlib import Path

import pytest
import yaml

from tests.processes import ROOT

DEPLOY = ROOT / "deploy"


def need(what):
    """In CI a missing tool is a failure, so that these tests cannot pass by skipping."""
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs {what}")


def find(program):
    return shutil.which(program) or need(f"{program} on the PATH; .ci/run shows how to install it")


def run(program, *arguments, **keywords):
    """The output of a program that must succeed."""
    command = [find(program), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, **keywords)
    assert done.returncode == 0, f"{' '.join(command)}\n{done.stdout}{done.stderr}"
    return done.stdout


@cache
def compose_services():
    options = ["--file", DEPLOY / "compose.yaml", "--profile", "database"]
    return json.loads(run("docker-compose", *options, "config", "--format", "json"))["services"]


def mounts(service):
    """The file behind each path in the container."""
    volumes = compose_services()[service].get("volumes", [])
    return {Path(volume["target"]): Path(volume["source"]) for volume in volumes if volume["type"] == "bind"}


def environment(service):
    """A service's variables, with each mounted file under its name outside the container."""
    files = {str(target): str(source) for target, source in mounts(service).items()}
    return {
        name: files.get(value, value) for name, value in compose_services()[service]["environment"].items()
    }


@cache
def kustomized(folder):
    """The resources that a folder builds, by kind and by name without its hash."""
    built = yaml.safe_load_all(run("kustomize", "build", DEPLOY / folder))
    return {(one["kind"], re.sub(r"-\w{10}$", "", one["metadata"]["name"])): one for one in built}


def pod_of(folder="kubernetes", name="iihum"):
    pod = kustomized(folder)["Deployment", name]["spec"]["template"]
    return pod, pod["spec"]["containers"][0]


def panels():
    board = json.loads((DEPLOY / "monitoring/dashboard.json").read_text())
    return [panel for panel in board["panels"] if panel["type"] != "row"]
