"""The parts of test_soak.py."""

import pytest

pytest.register_assert_rewrite("soak.chores", "soak.outages", "soak.usage")
