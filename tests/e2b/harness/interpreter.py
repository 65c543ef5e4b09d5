"""Builds code-interpreter-v1 in a lab, whose pip index has the wheels that ./check fetched."""

import re

from support import ROOT
from support.lab_http import Reply

NAME = "code-interpreter-v1"
FOLDER = ROOT / "templates" / NAME
WHEELS = ROOT / "build/interpreter-wheels"
BUILD_SECONDS = 1800


def index_routes():
    assert WHEELS.is_dir(), f"{WHEELS} is missing: use ./check slow"
    routes = {}
    for wheel in WHEELS.glob("*.whl"):
        project = re.sub("[_.]+", "-", wheel.name.partition("-")[0]).lower()
        page = f'<!DOCTYPE html><a href="/files/{wheel.name}">{wheel.name}</a>'.encode()
        routes[f"/simple/{project}/"] = Reply(page, headers={"content-type": "text/html"})
        routes[f"/files/{wheel.name}"] = lambda _, wheel=wheel: Reply(wheel.read_bytes())
    return routes


def build(lab):
    lab.world.routes |= index_routes()
    mirror = ["--build-arg", "PIP_INDEX_URL=http://pip.test/simple"]
    mirror += ["--build-arg", "PIP_TRUSTED_HOST=pip.test"]
    with lab.network.entered():
        print(lab.cli("template", "build", NAME, FOLDER, *mirror, seconds=BUILD_SECONDS))
