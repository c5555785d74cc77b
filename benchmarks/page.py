"""Writes tables and plots into docs/."""

import re
from collections.abc import Sequence
from io import BytesIO
from math import nan
from pathlib import Path
from typing import NamedTuple

from matplotlib.figure import Figure
from PIL import Image

_DOCS = Path(__file__).parents[1] / "docs"
_STYLES = [
    {"color": "#0072b2", "marker": "o"},
    {"color": "#d55e00", "marker": "s"},
    {"color": "#777", "marker": "^"},
]

Cell = str | int | float | None


class Panel(NamedTuple):
    title: str
    x_label: str
    ticks: Sequence[str]
    y_label: str
    lines: dict[str, Sequence[float | None]]  # None is a run that did not finish


def _spell(cell: Cell) -> str:
    if isinstance(cell, float):
        return f"{cell:,.0f}" if cell >= 100 else f"{cell:#.3g}" if cell >= 1 else f"{cell:#.2g}"
    return "\N{EN DASH}" if cell is None else f"{cell:,}" if isinstance(cell, int) else cell


def write_table(name: str, heads: Sequence[str], rows: Sequence[Sequence[Cell]]) -> None:
    """Replace what stands between `<!-- name -->` and `<!-- end -->`."""
    lines = [heads, ["---"] + ["--:"] * (len(heads) - 1), *([_spell(cell) for cell in row] for row in rows)]
    table = "".join(f"| {' | '.join(line)} |\n" for line in lines)
    place = re.compile(rf"(?s)(<!-- {name} -->\n).*?(<!-- end -->)")
    pages = [page for page in _DOCS.glob("*.md") if place.search(page.read_text())]
    if len(pages) != 1:
        raise SystemExit(f"one page in {_DOCS} must have a place for the table <!-- {name} -->")
    pages[0].write_text(place.sub(rf"\1\n{table}\n\2", pages[0].read_text()))


def write_plot(name: str, grid: Sequence[Sequence[Panel]]) -> None:
    """An axis is logarithmic where its values span more than a factor of 30."""
    figure = Figure(figsize=(3.3 * len(grid[0]), 2.5 * len(grid)), layout="constrained")
    for row, panels in zip(figure.subplots(len(grid), len(grid[0]), squeeze=False), grid, strict=True):
        for axes, panel in zip(row, panels, strict=True):
            for style, (label, values) in zip(_STYLES, panel.lines.items(), strict=False):
                points = [nan if value is None else value for value in values]
                note = "" if None not in values else " (cut off)" if any(values) else " (did not finish)"
                axes.plot(range(len(points)), points, label=label + note, markersize=4, **style)
            drawn = [value for values in panel.lines.values() for value in values if value]
            if drawn and max(drawn) > 30 * min(drawn):
                axes.set_yscale("log")
            else:
                axes.set_ylim(0, 1.1 * max(drawn, default=1))
            axes.set_xticks(range(len(panel.ticks)), panel.ticks)
            axes.set(xlabel=panel.x_label, ylabel=panel.y_label)
            axes.set_title(panel.title, fontsize="medium")
            axes.spines[["top", "right"]].set_visible(False)
            axes.grid(axis="y", alpha=0.3)
            axes.legend(frameon=False, fontsize="small")
    figure.savefig(drawing := BytesIO(), dpi=90)
    picture = (
        Image.open(drawing).convert("RGB").quantize(64, Image.Quantize.FASTOCTREE)
    )  # a third of the bytes
    picture.save(_DOCS / "pictures" / f"{name}.png", optimize=True)
