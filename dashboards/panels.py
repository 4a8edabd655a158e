"""The three kinds of panel. None is ever green, and none fills a gap with a zero or an older value."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from string import ascii_uppercase
from typing import Any, TypeVar

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, table, timeseries
from grafana_foundation_sdk.models import common as style
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

from dashboards.levels import Level
from dashboards.promql import Query

DATASOURCE = style.DataSourceRef(type_val="prometheus", uid="${datasource}")
BLIND_COLOUR = "purple"
_BLIND = -1

Panel = stat.Panel | table.Panel | timeseries.Panel
P = TypeVar("P", stat.Panel, table.Panel, timeseries.Panel)


@dataclass(frozen=True)
class Column:
    title: str
    expr: str


def _target(index: int, expr: str) -> prometheus.Dataquery:
    # It sets no minimum step, which Grafana would use in place of the data source's scrape interval.
    return prometheus.Dataquery().ref_id(ascii_uppercase[index]).datasource(DATASOURCE).expr(expr)


def _describe(panel: P, title: str, about: str, unit: str, levels: Sequence[Level]) -> P:
    # Grafana gives "No data" the first step's colour.
    steps = [model.Threshold(None, "text"), *(model.Threshold(level.value, level.colour) for level in levels)]
    return (
        panel.title(title)
        .description(" ".join([about, *(level.meaning for level in levels)]).strip())
        .datasource(DATASOURCE)
        .unit(unit)
        .thresholds(dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(steps))
    )


def words_for(values: Mapping[int, tuple[str, str]]) -> list[model.ValueMapping]:
    """Shows these values as a text in a colour."""
    return [model.ValueMap({str(value): model.ValueMappingResult(*shown) for value, shown in values.items()})]


def headline(title: str, about: str, unit: str, value: str, *levels: Level, blind: str = "") -> stat.Panel:
    """One figure, now. While `blind` has any series, a figure that looks healthy gives way to "Cannot see"."""
    if blind:
        value = f"({value}) >= {levels[0].value:g}\nor {_BLIND} * group({blind})\nor ({value})"
    return (
        _describe(stat.Panel(), title, about, unit, levels)
        .height(4)
        .with_target(_target(0, value).instant())
        .max_data_points(10_000)  # Keeps the rate window short when the time range is long.
        .mappings(words_for({_BLIND: ("Cannot see", BLIND_COLOUR)}))
        .no_value("No data")
        .graph_mode(style.BigValueGraphMode.NONE)
        .color_mode(style.BigValueColorMode.VALUE)
        .reduce_options(common.ReduceDataOptions().calcs(["last"]))
    )


def graph(title: str, about: str, unit: str, queries: Sequence[Query], *levels: Level) -> timeseries.Panel:
    lines = style.GraphThresholdsStyleMode.DASHED if levels else style.GraphThresholdsStyleMode.OFF
    legend = common.VizLegendOptions().show_legend(True).display_mode(style.LegendDisplayMode.LIST)
    return (
        _describe(timeseries.Panel(), title, about, unit, levels)
        .height(7)
        .targets([_target(index, one.expr).range().legend_format(one.legend) for index, one in enumerate(queries)])
        .min(0)
        .span_nulls(False)
        .color_scheme(dashboard.FieldColor().mode(model.FieldColorModeId.PALETTE_CLASSIC))
        .thresholds_style(common.GraphThresholdsStyleConfig().mode(lines))
        .legend(legend.placement(style.LegendPlacement.BOTTOM))
        .tooltip(common.VizTooltipOptions().mode(style.TooltipDisplayMode.MULTI).sort(style.SortOrder.DESCENDING))
    )


def listing(
    title: str, about: str, columns: Sequence[Column], labels: Sequence[str], *, largest_first: bool = True
) -> table.Panel:
    """A row for each series, now, sorted by the first column. The columns' series must have the same labels."""
    values = {
        f"Value #{ascii_uppercase[index]}" if len(columns) > 1 else "Value": column.title
        for index, column in enumerate(columns)
    }
    shown = [*values, *labels]
    names = {label: label.replace("_", " ").capitalize() for label in labels} | values
    steps: dict[str, dict[str, Any]] = {
        "merge": {},
        "filterFieldsByName": {"include": {"names": shown}},
        "organize": {"indexByName": {name: index for index, name in enumerate(shown)}, "renameByName": names},
    }
    targets = [_target(index, one.expr).instant().format(PromQueryFormat.TABLE) for index, one in enumerate(columns)]
    return (
        _describe(table.Panel(), title, about, "none", ())  # Any other unit would shorten a session id to "12 K".
        .height(7)
        .targets([*targets])
        .decimals(0)
        .min_width(80)
        .transformations([model.DataTransformerConfig(name, options=options) for name, options in steps.items()])
        .sort_by([common.TableSortByFieldState().display_name(columns[0].title).desc(largest_first)])
    )
