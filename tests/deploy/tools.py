"""The outside programs that check deploy/."""

import json
import os
import shutil
import subprocess
from functools import cache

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
    return json.loads(run("docker-compose", "--file", DEPLOY / "compose.yaml", "config", "--format", "json"))[
        "services"
    ]


@cache
def kustomized(folder):
    """The resources that a folder builds, by kind."""
    return {found["kind"]: found for found in yaml.safe_load_all(run("kustomize", "build", DEPLOY / folder))}


def worker_pod():
    pod = kustomized("kubernetes")["Deployment"]["spec"]["template"]
    return pod, pod["spec"]["containers"][0]


def panels():
    board = json.loads((DEPLOY / "monitoring/dashboard.json").read_text())
    return [panel for panel in board["panels"] if panel["type"] != "row"]
