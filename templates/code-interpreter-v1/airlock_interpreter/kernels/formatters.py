"""The forms of a value that IPython lacks: a table's data, a figure's chart, and plain JSON."""

import math
import sys
from collections.abc import Callable
from typing import Any

from IPython.core.formatters import BaseFormatter

from ..events import CHART_TYPE, DATA_TYPE
from .plain import VALUES_MAX, plain

JSON_TYPE = "application/json"
JSON_DEPTH_MAX = 64


def _is_instance(value: object, module: str, name: str) -> bool:
    """Without importing the module."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _table(value: Any) -> object:
    if not _is_instance(value, "pandas", "DataFrame") or value.size > VALUES_MAX:
        return None
    return {str(name): plain(column.tolist()) for name, column in value.items()}


def _chart(value: Any) -> object:
    if not _is_instance(value, "matplotlib.figure", "Figure"):
        return None
    from .charts import chart_of

    return chart_of(value)


def _json(value: Any) -> object:
    """A list or a dict, if JSON can hold it as it is."""
    if hasattr(value, "_repr_json_"):
        return value._repr_json_()
    level, count = [value], 0
    for _ in range(JSON_DEPTH_MAX):
        below: list[object] = []
        for item in level:
            if type(item) in (list, tuple, dict):
                count += len(item)
                is_dict = type(item) is dict
                if count > VALUES_MAX or (is_dict and any(type(key) is not str for key in item)):
                    return None
                below.extend(item.values() if is_dict else item)
            elif not (item is None or isinstance(item, str | int | float)) or (
                isinstance(item, float) and not math.isfinite(item)
            ):
                return None
        if not below:
            return value
        level = below
    return None


class Formatter(BaseFormatter):
    """Not one for a type, since matplotlib removes all that are registered for its figures."""

    convert: Callable[[Any], object]

    def __call__(self, value: object) -> object:
        try:
            return self.convert(value)
        except Exception as error:
            # The cell has not failed, and the value's other forms are still of use.
            print(f"The result has no {self.format_type}: {error!r}", file=sys.stderr)
            return None


def add_formatters(display: Any) -> None:
    for kind, convert in {DATA_TYPE: _table, CHART_TYPE: _chart}.items():
        formatter = Formatter(parent=display)
        formatter.format_type, formatter.convert = kind, convert
        display.formatters[kind] = formatter
    for container in (list, dict):
        display.formatters[JSON_TYPE].for_type(container, _json)
