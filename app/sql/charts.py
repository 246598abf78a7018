"""Build the Vega-Lite specification of a chart from the rows of a query."""

from collections import Counter
from typing import Any, NamedTuple

from app import Json
from app.errors import InvalidInputError, truncate_repr
from app.schema.fields import DATE_TYPES, NUMERIC_TYPES

MAX_POINTS = {"bar": 400, "line": 5000, "pie": 20}
MAX_SERIES = 20
COLOR_PALETTE = "#714b67 #00a09d #e8a33d #4c78a8 #d1605e #6a9f58 #b07aa1 #9d7660 #85b6b2 #8c8c8c".split()  # noqa: SIM905
NULL_LABEL = "(none)"
VEGA_CONFIG = {
    "font": "Liberation Sans, Arial, sans-serif",
    "view": {"stroke": None},
    "padding": 16,
    "title": {"fontSize": 17, "anchor": "start", "offset": 14, "limit": 760},
    "axis": {
        "labelFontSize": 12,
        "titleFontSize": 13,
        "titleFontWeight": "normal",
        "labelLimit": 260,
        "gridColor": "#e6e6e6",
    },
    "legend": {"labelFontSize": 12, "titleFontSize": 13, "titleFontWeight": "normal", "labelLimit": 300},
}
VALUE_AXIS = {"format": ",~f", "tickCount": 6}
# Limits on the total length of all category labels, in characters.
MAX_VERTICAL_BAR_LABELS_LENGTH = 70
MAX_UNROTATED_LABELS_LENGTH = 90
MAX_LINE_MARKERS = 60


class ChartRequest(NamedTuple):
    """A requested chart. `x`, `y` and `series` are names of result columns."""

    type: str
    x: str
    y: list[str]
    series: str
    title: str


def build_specification(chart: ChartRequest, column_types: dict[str, str], rows: list[list[Any]]) -> Json:
    """Return the Vega-Lite specification of `chart`. Raise `InvalidInputError` if `chart` is invalid for `rows`.

    Column names and cell values appear only as data and titles, so Vega never evaluates them as expressions.
    """
    _validate_chart(chart, column_types, len(rows))
    points = _build_points(chart, column_types, rows)
    _validate_points(chart, points)
    if chart.type == "pie":
        view = _build_pie_view(points)
    elif chart.type == "bar":
        view = _build_bar_view(chart, column_types[chart.x], points)
    else:
        view = _build_line_view(chart, column_types[chart.x], points)
    title = chart.title or f"{', '.join(map(_format_column_title, chart.y))} by {_format_column_title(chart.x).lower()}"
    return {"title": title, "config": VEGA_CONFIG, "data": {"values": points}, "width": 680, "height": 380} | view


def _validate_chart(chart: ChartRequest, column_types: dict[str, str], row_count: int) -> None:
    for name in (chart.x, *chart.y, *filter(None, [chart.series])):
        if name not in column_types:
            raise InvalidInputError(
                f"The chart names {truncate_repr(name)}, but the result's columns are {', '.join(column_types)}."
            )
    for name in chart.y:
        if column_types[name] not in NUMERIC_TYPES:
            raise InvalidInputError(f"The chart's `y` must be numeric, but {truncate_repr(name)} is not.")
    if chart.type == "pie" and (chart.series or len(chart.y) > 1):
        raise InvalidInputError("A pie chart takes one `y`, and no `series`.")
    if row_count * len(chart.y) > MAX_POINTS[chart.type]:
        raise InvalidInputError(
            f"A {chart.type} chart shows at most {MAX_POINTS[chart.type]} values. Group them, or use LIMIT."
        )


def _validate_points(chart: ChartRequest, points: list[Json]) -> None:
    for (label, _), count in Counter((point["x"], point["series"]) for point in points).items():
        if count > 1:
            raise InvalidInputError(
                f"Several rows have the {chart.x} {truncate_repr(label)}. Group by it, or give the chart a `series`."
            )
    if _count_series(points) > MAX_SERIES:
        raise InvalidInputError(f"A chart shows at most {MAX_SERIES} series.")


def _build_points(chart: ChartRequest, column_types: dict[str, str], rows: list[list[Any]]) -> list[Json]:
    """Return one data point for each row and `y` column. `x` is the formatted label, and `raw_x` the cell value."""
    records = [dict(zip(column_types, row, strict=True)) for row in rows]

    def format_column(name: str) -> list[str]:
        return _format_labels(column_types[name], [record[name] for record in records])

    series_labels = format_column(chart.series) if chart.series else [""] * len(rows)
    return [
        {"x": label, "raw_x": record[chart.x], "y": record[name], "series": _format_series(chart, series_label, name)}
        for record, label, series_label in zip(records, format_column(chart.x), series_labels, strict=True)
        for name in chart.y
    ]


def _format_series(chart: ChartRequest, series_label: str, y_column: str) -> str:
    """Return the legend entry: the value of the `series` column, the title of the `y` column, or both."""
    if series_label and len(chart.y) == 1:
        return series_label
    return ", ".join(filter(None, [series_label, _format_column_title(y_column)]))


def _format_labels(field_type: str, values: list[Any]) -> list[str]:
    """Return a label for each value. Dates are formatted as months if every date is the first day of a month."""
    is_monthly = field_type == "date" and all(value.endswith("-01") for value in values if value)

    def format_label(value: Any) -> str:
        if value is None:
            return NULL_LABEL
        if field_type == "many2one":
            return str(value[1])
        if field_type == "datetime":
            return str(value[:19].replace("T", " "))
        return str(value[:7] if is_monthly else value)

    return [format_label(value) for value in values]


def _build_bar_view(chart: ChartRequest, x_type: str, points: list[Json]) -> Json:
    """Return vertical bars, or horizontal bars if the labels are text that is too long for the x axis."""
    labels = {point["x"] for point in points}
    series_count = _count_series(points)
    category: Json = {"field": "x", "type": "nominal", "sort": None, "title": None}
    value, color = _build_value_encoding(chart), _build_color_encoding(chart, series_count)
    is_text = x_type not in (*DATE_TYPES, *NUMERIC_TYPES)
    if is_text and sum(map(len, labels)) > MAX_VERTICAL_BAR_LABELS_LENGTH:
        encoding, offset_channel = {"y": category, "x": value, "color": color}, "yOffset"
        size = {"width": 560, "height": len(labels) * (10 + 14 * series_count)}
    else:
        category |= {"axis": _build_category_axis(labels), "title": _format_column_title(chart.x)}
        encoding, offset_channel = {"x": category, "y": value, "color": color}, "xOffset"
        size = {}
    if series_count > 1:
        encoding[offset_channel] = {"field": "series", "sort": None}
    return {"mark": "bar", "encoding": encoding, **size}


def _build_line_view(chart: ChartRequest, x_type: str, points: list[Json]) -> Json:
    """Return lines on a continuous x scale for days and numbers, and otherwise on an ordinal scale in row order."""
    labels = {point["x"] for point in points}
    x_encoding: Json
    if x_type in DATE_TYPES and len(labels) > 1 and max(map(len, labels)) > len("YYYY-MM"):
        axis = {"format": "%Y-%m-%d" if x_type == "date" else "%Y-%m-%d %H:%M", "tickCount": 6, "labelOverlap": True}
        x_encoding = {"field": "raw_x", "type": "temporal", "scale": {"type": "utc"}, "axis": axis}
        for point in points:  # Local times are marked as UTC, to prevent a time zone conversion by Vega.
            point["raw_x"] = point["raw_x"] and f"{point['raw_x']}T00:00:00"[:19] + "Z"
    elif x_type in NUMERIC_TYPES:
        axis = {"format": "~f", "tickMinStep": int(x_type == "integer")}
        x_encoding = {"field": "raw_x", "type": "quantitative", "scale": {"zero": False}, "axis": axis}
    else:
        x_encoding = {"field": "x", "type": "ordinal", "sort": None, "axis": _build_category_axis(labels)}
    encoding = {
        "x": x_encoding | {"title": _format_column_title(chart.x)},
        "y": _build_value_encoding(chart),
        "color": _build_color_encoding(chart, _count_series(points)),
    }
    return {"mark": {"type": "line", "point": len(labels) <= MAX_LINE_MARKERS}, "encoding": encoding}


def _build_pie_view(points: list[Json]) -> Json:
    """Return a pie, and append each slice's value and percentage to its label in `points`."""
    values = [point["y"] or 0 for point in points]
    total = sum(values)
    if not total or min(values) < 0:
        raise InvalidInputError("A pie chart needs non-negative `y` values with a positive total. Use a bar chart.")
    decimals = 2 if any(value % 1 for value in values) else 0
    for index, (point, value) in enumerate(zip(points, values, strict=True)):
        point |= {"index": index, "x": f"{point['x']}: {value:,.{decimals}f} ({value / total:.0%})"}
    scale = _build_color_scale(len(points))
    color = {"field": "x", "sort": None, "title": None, "scale": scale, "legend": {"labelLimit": 420}}
    encoding = {"theta": {"field": "y", "type": "quantitative"}, "order": {"field": "index"}, "color": color}
    return {"mark": {"type": "arc", "stroke": "white"}, "encoding": encoding, "width": 380}


def _build_category_axis(labels: set[str]) -> Json:
    return {"labelAngle": -45 if sum(map(len, labels)) > MAX_UNROTATED_LABELS_LENGTH else 0, "labelOverlap": True}


def _build_value_encoding(chart: ChartRequest) -> Json:
    title = _format_column_title(chart.y[0]) if len(chart.y) == 1 else None
    return {"field": "y", "type": "quantitative", "title": title, "axis": VALUE_AXIS}


def _build_color_encoding(chart: ChartRequest, series_count: int) -> Json:
    if series_count <= 1 and not chart.series:
        return {"value": COLOR_PALETTE[0]}
    title = _format_column_title(chart.series) or None
    return {"field": "series", "sort": None, "title": title, "scale": _build_color_scale(series_count)}


def _build_color_scale(color_count: int) -> Json:
    return {"range": COLOR_PALETTE} if color_count <= len(COLOR_PALETTE) else {"scheme": "tableau20"}


def _count_series(points: list[Json]) -> int:
    return len({point["series"] for point in points})


def _format_column_title(column: str) -> str:
    words = column.replace("_", " ").strip()
    return words[:1].upper() + words[1:]
