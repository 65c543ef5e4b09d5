"""The harness itself: each variant must be the release and the API that it claims to be."""

import importlib
import inspect
import re
from pathlib import Path

import pytest

HERE = Path(__file__).parent


def test_variant_is_its_pinned_release(sdk):
    pins = HERE.parent / "requirements.txt" if sdk.is_newest else HERE / "requirements-old.txt"
    pinned = re.search(r"^e2b==(.+)$", pins.read_text(), re.MULTILINE)[1]
    metadata = importlib.import_module(f"{sdk.module.__name__}.api.metadata")
    assert metadata.package_version == pinned
    assert inspect.iscoroutinefunction(sdk.Sandbox.raw.create) == sdk.is_async
    ours = [kind for kind in sdk.Sandbox.raw.__mro__ if kind.__module__.startswith("e2b")]
    assert {kind.__module__.split(".")[0] for kind in ours} == {sdk.module.__name__}


def test_variant_reaches_the_shared_server(sdk):
    with pytest.raises(sdk.AuthenticationException):
        sdk.Sandbox.list(api_key="e2b_" + "0" * 40).next_items()
