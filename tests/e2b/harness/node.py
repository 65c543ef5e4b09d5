"""Node.js and the npm packages, where ./check puts them."""

from support import ROOT

from .sdk import NO_DOMAIN

NODE = ROOT / "build/js/node"
PACKAGES = ROOT / "build/js/node_modules"
TESTS = ROOT / "tests/e2b/js"


def node_environment(variables, home):
    """Nothing of the caller's, so that no client finds a real key or asks for updates."""
    assert NODE.exists(), f"{NODE} is missing: use ./check e2e"
    return NO_DOMAIN | variables | {"HOME": str(home), "NO_UPDATE_NOTIFIER": "1", "NO_COLOR": "1"}
