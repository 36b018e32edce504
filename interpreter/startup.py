"""Runs in each Python kernel before its first cell. It adds the data behind tables and charts to
their results, and imports neither pandas nor matplotlib until a cell has."""

from __future__ import annotations

import importlib
import math
import re
import site
import sys
from collections.abc import Callable
from typing import Any

from IPython.core.formatters import BaseFormatter
from IPython.core.getipython import get_ipython

Data = dict[str, Any]
Series = tuple[str, Any]

MOST_VALUES = 100_000


def plain(value: Any) -> Any:
    """The value as JSON can hold it."""
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if type(value).__module__ == "numpy" and value.ndim == 0:
        return plain(str(value) if value.dtype.kind in "mM" else value.item())
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, (str, int)):
        return value
    return value.isoformat() if hasattr(value, "isoformat") else str(value)


def table_of(frame: Any) -> Data | None:
    # The index of a grouping or a summary says what each row is, and row numbers say nothing.
    if any(frame.index.names) or frame.index.dtype.kind not in "iu":
        frame = frame.reset_index()
    names = [str(name) for name in frame.columns]
    if frame.size > MOST_VALUES or len(set(names)) < len(names):
        return None
    return {name: [plain(each) for each in frame.iloc[:, i]] for i, name in enumerate(names)}


def scale_of(axis: Any) -> str:
    kinds = [type(each).__name__ for each in (converter_of(axis), axis.get_major_formatter())]
    if any("Date" in kind or "Period" in kind for kind in kinds):
        return "datetime"
    return "categorical" if "StrCategoryConverter" in kinds else str(axis.get_scale())


def converter_of(axis: Any) -> Any:
    return axis.get_converter() if hasattr(axis, "get_converter") else axis.converter


def tick_labels(axis: Any) -> list[str]:
    return [str(each) for each in axis.get_major_formatter().format_ticks(axis.get_majorticklocs())]


def reader_for(axis: Any) -> Callable[[float], Any]:
    """Turns a position on the axis back into what was plotted there."""
    scale = scale_of(axis)
    if scale == "categorical":
        return lambda place: axis.get_major_formatter()(place) or plain(place)
    if scale != "datetime":
        return plain
    # pandas counts a regular series of dates in periods, and matplotlib counts days.
    frequency = getattr(axis.axes, "freq", None)

    def date_at(place: float) -> str | None:
        if not math.isfinite(place):
            return None
        if frequency is not None and axis is axis.axes.xaxis:
            period = sys.modules["pandas"].Period(ordinal=int(place), freq=frequency)
            return str(period.start_time.isoformat())
        date = sys.modules["matplotlib.dates"].num2date(place)
        return str(date.replace(tzinfo=None).isoformat())

    return date_at


def name_at(axis: Any, place: float) -> str:
    """The label of the tick under a bar or a box, or else its place."""
    ticks = list(zip(axis.get_majorticklocs(), tick_labels(axis)))
    is_named = type(axis.get_major_locator()).__name__ in ("StrCategoryLocator", "FixedLocator")
    if is_named and ticks:
        return min(ticks, key=lambda tick: abs(tick[0] - place))[1]
    value = reader_for(axis)(place)
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def shade(colour: Any) -> str:
    return str(sys.modules["matplotlib.colors"].to_hex(colour))


def colour_of(artist: Any) -> str:
    if is_a(artist, "Line2D"):
        is_dots = artist.get_linestyle() == "None"
        return shade(artist.get_markerfacecolor() if is_dots else artist.get_color())
    colours = sys.modules["matplotlib.colors"].to_rgba_array(artist.get_facecolor())
    return shade(colours[0]) if len(colours) > 0 else ""


def names_by_colour(axes: Any) -> dict[str, str]:
    """seaborn names its groups only in the legend, and not in the order in which it draws them."""
    legend = axes.get_legend() or next(iter(axes.figure.legends), None)
    entries = zip(getattr(legend, "legend_handles", ()), getattr(legend, "texts", ()))
    pairs = [
        (colour_of(handle), text.get_text())
        for handle, text in entries
        if is_a(handle, "Line2D") or hasattr(handle, "get_facecolor")
    ]
    colours = [colour for colour, _ in pairs]
    return {colour: name for colour, name in pairs if colours.count(colour) == 1}


def label_of(artist: Any, otherwise: str) -> str:
    label = artist.get_label()
    return otherwise if not label or label.startswith("_") else str(label)


def series_of(axes: Any) -> tuple[list[Series], list[Series]]:
    """Returns the lines and the groups of dots. A name is empty if the chart gives none."""
    names = names_by_colour(axes)
    lines: list[Series] = []
    dots: list[Series] = []
    for line in axes.lines:
        points = line.get_xydata()
        # A guide such as axhline is not in the coordinates of the data.
        if line.get_transform() == axes.transData and len(points) > 0 and not is_error_bar(line):
            name = label_of(line, names.get(colour_of(line), ""))
            (dots if line.get_linestyle() == "None" else lines).append((name, points))
    for each in axes.collections:
        if not is_a(each, "PathCollection") or len(each.get_offsets()) == 0:
            continue
        points = sys.modules["numpy"].ma.filled(each.get_offsets(), math.nan)
        colours = [shade(colour) for colour in each.get_facecolor()[: MOST_VALUES + 1]]
        if len(colours) == len(points) > 1 and names.keys() >= set(colours):
            for colour in filter(colours.__contains__, names):
                dots.append((names[colour], [p for p, c in zip(points, colours) if c == colour]))
        else:
            name = names.get(colours[0], "") if len(set(colours)) == 1 else ""
            dots.append((label_of(each, name), points))
    return lines, dots


def is_error_bar(line: Any) -> bool:
    """Whether it is an unnamed stroke within one category."""
    points = line.get_xydata()
    return not label_of(line, "") and any(
        scale_of(axis) == "categorical"
        and line.get_linestyle() != "None"
        and len(points) > 1
        and not max(points[:, along]) - min(points[:, along]) >= 0.99
        for along, axis in enumerate((line.axes.xaxis, line.axes.yaxis))
    )


def axis_labels(axes: Any) -> Data:
    labels: Data = {}
    for name, text in (("x", axes.get_xlabel()), ("y", axes.get_ylabel())):
        unit = re.search(r"\(([^()]*)\)\s*$|\[([^][]*)\]\s*$", text)
        labels[f"{name}_label"] = text or None
        labels[f"{name}_unit"] = (unit[1] or unit[2]) if unit else None
    return labels


def point_chart(axes: Any, kind: str, series: list[Series]) -> Data | None:
    if sum(len(points) for _, points in series) > MOST_VALUES:
        return None
    x, y = reader_for(axes.xaxis), reader_for(axes.yaxis)
    chart = {"type": kind, **axis_labels(axes)}
    for name, axis, read in (("x", axes.xaxis, x), ("y", axes.yaxis, y)):
        chart[f"{name}_scale"] = scale_of(axis)
        chart[f"{name}_ticks"] = [read(float(each)) for each in axis.get_majorticklocs()]
        chart[f"{name}_tick_labels"] = tick_labels(axis)
    noun = "Line" if kind == "line" else "Group"
    chart["elements"] = [
        {
            "label": label or f"{noun} {number}",
            "points": [[x(float(each[0])), y(float(each[1]))] for each in points],
        }
        for number, (label, points) in enumerate(series)
    ]
    return chart


def bar_chart(axes: Any, groups: list[Any]) -> Data:
    bars = []
    names = names_by_colour(axes)
    for number, group in enumerate(groups):
        is_upright = group.orientation != "horizontal"
        name = label_of(group, names.get(colour_of(group[0]), f"Group {number}"))
        for bar, value in zip(group, group.datavalues):
            x, y = bar.get_x() + bar.get_width() / 2, bar.get_y() + bar.get_height() / 2
            label = name_at(axes.xaxis, x) if is_upright else name_at(axes.yaxis, y)
            bars.append({"label": label, "group": name, "value": plain(value)})
    return {"type": "bar", **axis_labels(axes), "elements": bars}


def pie_chart(wedges: list[Any]) -> Data:
    slices = [
        {
            "label": label_of(each, ""),
            "angle": round(float(each.theta2 - each.theta1), 4),
            "radius": float(each.r),
        }
        for each in wedges
    ]
    return {"type": "pie", "elements": slices}


def box_chart(axes: Any, along: int) -> Data | None:
    """Finds boxes that lie along x (0) or y (1). matplotlib keeps only the lines that draw them."""
    across = 1 - along
    lines = [(line, line.get_xydata()) for line in axes.lines]
    names = names_by_colour(axes)
    outlines = [(points, "") for _, points in lines if len(points) == 5]
    for patch in axes.patches:
        if is_a(patch, "PathPatch"):
            outlines.append((patch.get_path().vertices[:5], names.get(colour_of(patch), "")))
    boxes = []
    for outline, group in outlines:
        sides, ends = sorted(set(outline[:, along])), sorted(set(outline[:, across]))
        if len(sides) != 2 or len(ends) > 2:
            continue
        middle = sum(sides) / 2
        own = [
            (line, points)
            for line, points in lines
            if len(points) > 0 and math.isclose(points[:, along].mean(), middle, abs_tol=1e-6)
        ]
        strokes = [p for line, p in own if len(p) == 2 and line.get_linestyle() != "None"]
        whiskers = [p[:, across] for p in strokes if p[0, along] == p[1, along]]
        medians = [p[0, across] for p in strokes if math.isclose(min(p[:, along]), sides[0])]
        if len(whiskers) != 2 or not medians:
            continue
        low, high = min(map(min, whiskers)), max(map(max, whiskers))
        dots = [v for line, p in own if line.get_linestyle() == "None" for v in p[:, across]]
        values = (low, ends[0], medians[0], ends[-1], high)
        keys = ("min", "first_quartile", "median", "third_quartile", "max")
        label = name_at((axes.xaxis, axes.yaxis)[along], middle)
        box: Data = {"label": f"{label}, {group}" if group not in ("", label) else label}
        box.update(zip(keys, map(plain, values)))
        box["outliers"] = [plain(each) for each in dots if not low <= each <= high]
        boxes.append(box)
    return {"type": "box_and_whisker", **axis_labels(axes), "elements": boxes} if boxes else None


def is_a(thing: Any, name: str) -> bool:
    return type(thing).__name__ == name


def chart_in(axes: Any) -> Data | None:
    if axes.name != "rectilinear" or axes.images:
        return None
    wedges = [each for each in axes.patches if is_a(each, "Wedge")]
    bars = [each for each in axes.containers if is_a(each, "BarContainer") and len(each) > 0]
    if wedges:
        return pie_chart(wedges)
    if bars:
        return bar_chart(axes, bars)
    if boxes := box_chart(axes, 0) or box_chart(axes, 1):
        return boxes
    # The lines inside a violin are no series.
    has_shapes = any(type(each).__name__.endswith("PolyCollection") for each in axes.collections)
    if has_shapes and "categorical" in map(scale_of, (axes.xaxis, axes.yaxis)):
        return None
    lines, dots = series_of(axes)
    return point_chart(axes, "scatter" if dots else "line", dots + lines) if dots or lines else None


def chart_of(figure: Any) -> Data | None:
    charts = [
        {
            "title": axes.get_title() or None,
            **(chart_in(axes) or {"type": "unknown", "elements": []}),
        }
        for axes in figure.axes
        if axes.get_label() != "<colorbar>"
    ]
    heading = figure._suptitle.get_text() if figure._suptitle else None
    if len(charts) == 1:
        return {**charts[0], "title": charts[0]["title"] or heading}
    return {"type": "superchart", "title": heading, "elements": charts} if charts else None


class DataFormatter(BaseFormatter):
    """Knows its class by name, since matplotlib's backend takes figures out of IPython's tables."""

    library: str
    class_name: str
    read: Callable[[Any], Data | None]

    def __call__(self, thing: Any) -> Data | None:
        kinds = [(each.__module__.split(".")[0], each.__name__) for each in type(thing).__mro__]
        if (self.library, self.class_name) not in kinds:
            return None
        # IPython would show a failure here as the cell's own error, though the picture is sound.
        try:
            return self.read(thing)
        except Exception:
            return None


def add_format(
    name: str, library: str, class_name: str, read: Callable[[Any], Data | None]
) -> None:
    formatter = DataFormatter()
    formatter.library, formatter.class_name, formatter.read = library, class_name, read
    SHELL.display_formatter.formatters[f"application/vnd.carrel.{name}+json"] = formatter


SHELL: Any = get_ipython()
add_format("table", "pandas", "DataFrame", table_of)
add_format("chart", "matplotlib", "Figure", chart_of)

# Python leaves this folder out of its path if it is missing, and pip makes it at the first install.
if site.ENABLE_USER_SITE and site.getusersitepackages() not in sys.path:
    LIBRARIES = [sys.path.index(each) for each in site.getsitepackages() if each in sys.path]
    sys.path.insert(min(LIBRARIES, default=len(sys.path)), site.getusersitepackages())
SHELL.events.register("pre_run_cell", lambda _: importlib.invalidate_caches())
