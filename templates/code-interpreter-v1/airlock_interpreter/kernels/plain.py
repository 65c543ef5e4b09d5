"""Values from NumPy, pandas and the standard library, as JSON has them."""

import datetime
import math
import sys
from typing import Any

# In one table, chart or JSON result.
VALUES_MAX = 100_000


def plain(value: Any) -> Any:
    """A missing or infinite number is None, a time is in ISO 8601, and the unknown is its text."""
    pandas, numpy = sys.modules.get("pandas"), sys.modules.get("numpy")
    if pandas and (value is pandas.NA or value is pandas.NaT):
        return None
    if numpy and isinstance(value, numpy.datetime64):
        value = value.astype("datetime64[us]")
    if numpy and isinstance(value, numpy.generic | numpy.ndarray):
        value = value.tolist()
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    return str(value)
