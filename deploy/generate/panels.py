"""The kinds of panel on the dashboard. Every query is narrowed here to the chosen job."""

import re
from string import ascii_uppercase
from typing import TypeVar

from grafana_foundation_sdk.builders import bargauge, prometheus, stat, timeseries
from grafana_foundation_sdk.builders.common import ReduceDataOptions, StackingConfig, VizLegendOptions
from grafana_foundation_sdk.builders.dashboard import FieldColor, ThresholdsConfig
from grafana_foundation_sdk.models import common, dashboard

Panel = stat.Panel | timeseries.Panel | bargauge.Panel
Kind = TypeVar("Kind", stat.Panel, timeseries.Panel, bargauge.Panel)

SOURCE = dashboard.DataSourceRef("prometheus", "${datasource}")
_SELECTOR = re.compile(r"\b(up|(?:iihum|process)_\w+)\b(?:\{(.*?)\})?")


def _for_job(query: str) -> str:
    job = "$job-serve" if "iihum_serve_" in query else "$job"
    return _SELECTOR.sub(lambda m: f'{m[1]}{{job="{job}"' + (f", {m[2]}}}" if m[2] else "}"), query)


def _fill(panel: Kind, title: str, about: str, queries: dict[str, str], instant: bool) -> Kind:
    for letter, (legend, query) in zip(ascii_uppercase, queries.items(), strict=False):
        target = prometheus.Dataquery().ref_id(letter).expr(_for_job(query)).legend_format(legend)
        panel.with_target(target.instant() if instant else target.range())
    return panel.title(title).description(about).datasource(SOURCE)


def _colours(base: str, steps: dict[float, str]) -> ThresholdsConfig:
    thresholds = [dashboard.Threshold(value, colour) for value, colour in [(None, base), *steps.items()]]
    return ThresholdsConfig().mode(dashboard.ThresholdsMode.ABSOLUTE).steps(thresholds)


def _latest() -> ReduceDataOptions:
    return ReduceDataOptions().calcs(["lastNotNull"])


def figure(title: str, about: str, query: str, unit: str, colours: dict[float, str]) -> stat.Panel:
    """One present value, in the colour of the highest step that it reaches. No value is red, never green."""
    return (
        _fill(stat.Panel(), title, about, {title: query}, instant=True)
        .unit(unit)
        .no_value("Unknown")
        .thresholds(_colours("red", colours))
        .reduce_options(_latest())
        .color_mode(common.BigValueColorMode.BACKGROUND)
        .graph_mode(common.BigValueGraphMode.NONE)
        .height(4)
    )


def verdict(title: str, about: str, query: str) -> stat.Panel:
    """Yes for 1 and No for 0."""
    words = {"0": dashboard.ValueMappingResult("No"), "1": dashboard.ValueMappingResult("Yes")}
    return figure(title, about, query, "none", {1: "green"}).mappings([dashboard.ValueMap(words)])


def graph(
    title: str, about: str, unit: str, queries: dict[str, str], stacked: bool = False
) -> timeseries.Panel:
    """A line for each series. `queries` maps a legend to its query."""
    legend = VizLegendOptions().show_legend(True).placement(common.LegendPlacement.BOTTOM)
    return (
        _fill(timeseries.Panel(), title, about, queries, instant=False)
        .unit(unit)
        .axis_soft_min(0)
        .legend(legend.display_mode(common.LegendDisplayMode.LIST))
        .stacking(StackingConfig().mode(common.StackingMode.NORMAL if stacked else common.StackingMode.NONE))
        .fill_opacity(40 if stacked else 0)
        .height(8)
    )


def ranking(title: str, about: str, legend: str, query: str, if_empty: str) -> bargauge.Panel:
    """A bar for each series' present value."""
    return (
        _fill(bargauge.Panel(), title, about, {legend: query}, instant=True)
        .unit("short")
        .min(0)
        .no_value(if_empty)
        .reduce_options(_latest())
        .orientation(common.VizOrientation.HORIZONTAL)
        .display_mode(common.BarGaugeDisplayMode.BASIC)
        .name_placement(common.BarGaugeNamePlacement.LEFT)
        .color_scheme(FieldColor().mode(dashboard.FieldColorModeId.FIXED).fixed_color("blue"))
        .height(8)
    )
