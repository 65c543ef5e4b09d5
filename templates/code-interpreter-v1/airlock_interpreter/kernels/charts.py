"""Reads the data back out of a matplotlib figure, in the form of the clients' Chart classes."""

import re
from typing import Any

from matplotlib import dates
from matplotlib.category import StrCategoryConverter
from matplotlib.collections import PathCollection
from matplotlib.container import BarContainer
from matplotlib.patches import Wedge

from .plain import VALUES_MAX, plain

Chart = dict[str, Any]

UNIT = re.compile(r"\(([^()]+)\)\s*$|\[([^\[\]]+)\]\s*$")
BOX_LINES = 5  # two whiskers, two caps and the median


def _label(artist: Any, fallback: str) -> str:
    """matplotlib's own labels start with an underscore."""
    label = str(artist.get_label() or "_")
    return fallback if label.startswith("_") else label


def _scale(axis: Any) -> str:
    if isinstance(axis.get_converter(), StrCategoryConverter):
        return "categorical"
    if isinstance(axis.get_major_locator(), dates.DateLocator) or getattr(axis, "freq", None):
        return "datetime"
    return str(axis.get_scale())


def _values(axis: Any, numbers: Any) -> list[Any]:
    """What the positions along an axis stand for."""
    positions, scale = plain(numbers), _scale(axis)
    if scale == "categorical":
        names = _tick_names(axis)
        return [names.get(each, each) for each in positions]
    if scale == "datetime":
        return [each if each is None else _time(axis, each) for each in positions]
    return list(positions)


def _time(axis: Any, position: float) -> str:
    # On a regular series, pandas counts in its periods.
    if frequency := getattr(axis, "freq", None):
        from pandas import Period

        return str(Period(ordinal=int(position), freq=frequency).start_time.isoformat())
    return str(dates.num2date(position).replace(tzinfo=None).isoformat())


def _tick_names(axis: Any) -> dict[float, str]:
    labels = (label.get_text() for label in axis.get_ticklabels())
    return dict(zip(plain(axis.get_ticklocs()), labels, strict=False))


def _frame(axes: Any) -> Chart:
    fields: Chart = {}
    for name, label in {"x": axes.get_xlabel(), "y": axes.get_ylabel()}.items():
        unit = UNIT.search(label)
        fields |= {f"{name}_label": label or None, f"{name}_unit": unit and (unit[1] or unit[2])}
    return fields


def _points(axes: Any, kind: str, series: list[tuple[Any, Any]]) -> Chart:
    chart = {"type": kind, **_frame(axes), "elements": []}
    for name, axis in {"x": axes.xaxis, "y": axes.yaxis}.items():
        chart[f"{name}_scale"] = _scale(axis)
        chart[f"{name}_ticks"] = _values(axis, axis.get_ticklocs())
        chart[f"{name}_tick_labels"] = [label.get_text() for label in axis.get_ticklabels()]
    for number, (artist, points) in enumerate(series):
        xs, ys = _values(axes.xaxis, points[:, 0]), _values(axes.yaxis, points[:, 1])
        label = _label(artist, f"Series {number}")
        chart["elements"].append({"label": label, "points": list(zip(xs, ys, strict=True))})
    return chart


def _bars(axes: Any, groups: list[Any]) -> Chart:
    elements = []
    for number, group in enumerate(groups):
        across = 1 if group.orientation == "horizontal" else 0
        axis = (axes.xaxis, axes.yaxis)[across]
        names = _tick_names(axis)
        # Ticks that merely measure the axis, as a histogram's do, name no bar.
        named = len(names) == len(group) or _scale(axis) == "categorical"
        for bar, value in zip(group, group.datavalues, strict=True):
            middle = float(bar.get_center()[across])
            nearest = min(names, key=lambda tick: abs(tick - middle), default=None)
            if named and nearest is not None and abs(nearest - middle) <= 0.5:
                label = names[nearest]
            else:
                label = _time(axis, middle) if _scale(axis) == "datetime" else f"{middle:g}"
            name = _label(group, f"Series {number}")
            elements.append({"label": label, "group": name, "value": plain(value)})
    return {"type": "bar", **_frame(axes), "elements": elements}


def _pie(wedges: list[Any]) -> Chart:
    elements = [
        {
            "label": _label(wedge, ""),
            "angle": plain(abs(wedge.theta2 - wedge.theta1)),
            "radius": plain(wedge.r),
        }
        for wedge in wedges
    ]
    return {"type": "pie", "elements": elements}


def _box(axes: Any, lines: list[Any]) -> Chart | None:
    """If these lines start with a box's whiskers, caps and median, which come in that order."""
    ends = [plain(line.get_xydata()) for line in lines[:BOX_LINES]]
    if len(ends) < BOX_LINES or any(len(points) != 2 for points in ends):
        return None
    low, high, low_cap, high_cap, median = ends
    for across, along in ((0, 1), (1, 0)):
        position = low[0][across]
        if (
            all(point[across] == position for point in low + high)
            and all(point[along] == low[1][along] for point in low_cap)
            and all(point[along] == high[1][along] for point in high_cap)
            and median[0][along] == median[1][along]
        ):
            # The mean, if it is shown, comes before the outliers.
            marks = [each for each in lines[BOX_LINES:][:2] if each.get_linestyle() == "None"]
            return {
                "label": _tick_names((axes.xaxis, axes.yaxis)[across]).get(position, ""),
                "min": low[1][along],
                "first_quartile": low[0][along],
                "median": median[0][along],
                "third_quartile": high[0][along],
                "max": high[1][along],
                "outliers": plain(marks[-1].get_xydata()[:, along]) if marks else [],
            }
    return None


def _contents(axes: Any) -> Chart:
    # Rules such as axhline's are placed by the frame, and hold no data.
    lines = [line for line in axes.lines if line.get_transform() == axes.transData]
    curves = [(line, line.get_xydata()) for line in lines if len(line.get_xydata())]
    dots = [(it, it.get_offsets()) for it in axes.collections if isinstance(it, PathCollection)]
    size = len(axes.patches) + sum(len(points) for _, points in curves + dots)
    if size <= VALUES_MAX and axes.name == "rectilinear":
        if wedges := [patch for patch in axes.patches if isinstance(patch, Wedge)]:
            return _pie(wedges)
        if groups := [each for each in axes.containers if isinstance(each, BarContainer)]:
            return _bars(axes, groups)
        found = (_box(axes, lines[at : at + BOX_LINES + 2]) for at in range(len(lines)))
        if boxes := [box for box in found if box]:
            return {"type": "box_and_whisker", **_frame(axes), "elements": boxes}
        if curves or dots:
            joined = not dots and any(line.get_linestyle() != "None" for line, _ in curves)
            return _points(axes, "line" if joined else "scatter", curves + dots)
    return {"type": "unknown", "elements": []}


def chart_of(figure: Any) -> Chart | None:
    plots = [axes for axes in figure.axes if axes.get_label() != "<colorbar>"]
    charts = [{"title": axes.get_title() or None, **_contents(axes)} for axes in plots]
    title = figure.get_suptitle() or None
    if len(charts) > 1:
        return {"type": "superchart", "title": title, "elements": charts}
    return charts[0] | {"title": charts[0]["title"] or title} if charts else None
