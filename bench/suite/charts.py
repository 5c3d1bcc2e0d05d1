"""Draws a row that varies a size or a count as an SVG chart, with logarithmic axes."""

import math
from collections.abc import Iterator
from html import escape
from typing import NamedTuple

from .metrics import METRICS
from .model import Row
from .results import RowResult
from .tables import write_x
from .variants import Variant

WIDTH, HEIGHT = 760, 400
LEFT, RIGHT, TOP, BOTTOM = 90, 590, 64, 340

# Colour and dashes, which stay distinct in grey and to colour-blind eyes.
STYLES = {
    "shunt": ("#0072b2", "none"),
    "ring": ("#555555", "2 4"),
    "tcp": ("#d55e00", "none"),
    "tcp-busy": ("#cc79a7", "8 4"),
    "tcp-one-core": ("#e69f00", "8 4 2 4"),
}


class Point(NamedTuple):
    x: int
    median: float
    lowest: float
    highest: float


class Scale(NamedTuple):
    low: float
    high: float
    start: float
    end: float

    def place(self, value: float) -> float:
        share = math.log(value / self.low) / math.log(self.high / self.low)
        return round(self.start + share * (self.end - self.start), 1)


def _series(row: Row, result: RowResult) -> dict[Variant, list[Point]]:
    series: dict[Variant, list[Point]] = {}
    for case in row.cases:
        found = result.case(case.name)
        values, median = found.values(row.metric), found.median(row.metric)
        first = result.case(f"{row.cases[0].variant.name}@{case.x}")
        unit = first.median(row.metric) if row.relative else 1
        if case.x and median and unit and min(values) > 0:
            series.setdefault(case.variant, []).append(
                Point(case.x, median / unit, min(values) / unit, max(values) / unit))
    return series


def _text(x: float, y: float, text: str, anchor: str = "start", style: str = "") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}" {style}>{escape(text)}</text>'


def _line(x1: float, y1: float, x2: float, y2: float, style: str = 'stroke="#e2e2e2"') -> str:
    return f'<line x1="{x1}" y1="{y1}" x2="{x2}" y2="{y2}" {style}/>'


def _levels(row: Row, points: list[Point]) -> list[float]:
    """The values of the grid's lines, which enclose all the points."""
    base = 2 if row.relative else 10
    low = math.floor(math.log(min(point.lowest for point in points), base))
    high = math.floor(math.log(max(point.highest for point in points), base)) + 1
    return [base ** power for power in range(low, high + 1)]


def _axes(row: Row, xs: list[int], levels: list[float], across: Scale, up: Scale) -> Iterator[str]:
    for level in levels:
        y = up.place(level)
        label = f"{level:g}×" if row.relative else METRICS[row.metric].write(level)
        yield _line(LEFT, y, RIGHT, y)
        yield _text(LEFT - 8, y + 4, label, "end")
    for x in xs:
        yield _line(across.place(x), TOP, across.place(x), BOTTOM)
        yield _text(across.place(x), BOTTOM + 20, write_x(row, x), "middle")
    yield _text((LEFT + RIGHT) / 2, BOTTOM + 44, str(row.axis).capitalize(), "middle")


def _curve(variant: Variant, points: list[Point], across: Scale, up: Scale,
           legend_y: float) -> Iterator[str]:
    colour, dashes = STYLES[variant.name]
    width = 3 if variant.library == "shunt" else 1.8
    stroke = f'stroke="{colour}" stroke-width="{width}" stroke-dasharray="{dashes}"'
    path = " ".join(f"{across.place(point.x)},{up.place(point.median)}" for point in points)
    yield f'<polyline points="{path}" fill="none" {stroke}/>'
    for point in points:
        x = across.place(point.x)
        yield _line(x, up.place(point.lowest), x, up.place(point.highest), f'stroke="{colour}"')
        yield f'<circle cx="{x}" cy="{up.place(point.median)}" r="3.5" fill="{colour}"/>'
    yield _line(RIGHT + 16, legend_y, RIGHT + 44, legend_y, stroke)
    yield _text(RIGHT + 50, legend_y + 4, variant.label)


def chart(row: Row, result: RowResult) -> str | None:
    """None if the row has nothing to draw."""
    series = _series(row, result)
    points = [point for curve in series.values() for point in curve]
    if not points:
        return None
    xs = sorted({case.x for case in row.cases if case.x})
    across = Scale(xs[0], xs[-1], LEFT + 12, RIGHT - 12)
    levels = _levels(row, points)
    up = Scale(levels[0], levels[-1], BOTTOM, TOP)
    better = "Higher" if METRICS[row.metric].higher_is_better else "Lower"
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{HEIGHT}" '
        f'viewBox="0 0 {WIDTH} {HEIGHT}" font-family="sans-serif" font-size="12" fill="#222">',
        f'<rect width="{WIDTH}" height="{HEIGHT}" fill="white"/>',
        _text(LEFT, 26, row.title, style='font-size="16" font-weight="bold"'),
        _text(LEFT, 46, f"{better} is better. Medians, with the range of the repeats. "
              "Logarithmic axes.", style='fill="#666"'),
        *_axes(row, xs, levels, across, up),
    ]
    top_down = sorted(series, key=lambda variant: -series[variant][0].median)
    for place, variant in enumerate(top_down):
        parts += _curve(variant, series[variant], across, up, TOP + 8 + 22 * place)
    return "\n".join([*parts, "</svg>\n"])
