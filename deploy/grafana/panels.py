"""The kinds of panel that the dashboards are made of, and their common frame."""

from string import ascii_uppercase
from typing import TypeVar

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, table, timeseries
from grafana_foundation_sdk.models import common as kinds
from grafana_foundation_sdk.models import dashboard as parts
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

Panel = TypeVar("Panel", stat.Panel, table.Panel, timeseries.Panel)
SOURCE = kinds.DataSourceRef(type_val="prometheus", uid="prometheus")
TAG = "idestream"
# The liveliest of the compose stack. Where no worker reads it, Grafana takes the first topic by name.
FIRST_TOPIC = parts.VariableOption(selected=True, text="kdd99", value="kdd99")


def frame(uid: str, title: str, description: str) -> dashboard.Dashboard:
    links = dashboard.DashboardLink("Dashboards").type(parts.DashboardLinkType.DASHBOARDS)
    return (
        dashboard.Dashboard(title)
        .uid(f"{TAG}-{uid}")
        .description(description)
        .tags([TAG])
        .time("now-15m", "now")
        .refresh("5s")
        .tooltip(parts.DashboardCursorSync.CROSSHAIR)
        .link(links.tags([TAG]).include_vars(True).keep_time(True))
        .with_variable(_variable("topic", "idestream_records_total").current(FIRST_TOPIC))
        .with_variable(
            _variable("model", 'idestream_events_total{topic="$topic"}').multi(True).include_all(True)
        )
        .with_variable(
            _variable("partition", 'idestream_records_total{topic="$topic"}').multi(True).include_all(True)
        )
    )


def marks(name: str, colour: str, timestamps: str, text: str) -> dashboard.AnnotationQuery:
    """Annotations at the times that a gauge holds."""
    return (
        dashboard.AnnotationQuery()
        .name(name)
        .datasource(SOURCE)
        .icon_color(colour)
        .expr(f"{timestamps} * 1000")
        .use_value_for_time(True)
        .step("5s")
        .title_format(name)
        .text_format(text)
    )


def lines(title: str, description: str, unit: str, queries: dict[str, str]) -> timeseries.Panel:
    """`queries` are by legend."""
    legend = common.VizLegendOptions().show_legend(True).display_mode(kinds.LegendDisplayMode.LIST)
    panel = _described(timeseries.Panel(), title, description, unit).span(8).height(8)
    for letter, (name, expression) in zip(ascii_uppercase, queries.items(), strict=False):
        panel.with_target(_query(expression, letter).legend_format(name).range())
    return panel.legend(legend.placement(kinds.LegendPlacement.BOTTOM)).show_points(
        kinds.VisibilityMode.NEVER
    )


def stacked(panel: timeseries.Panel) -> timeseries.Panel:
    """Colours follow the names, so that a cluster keeps its own while others come and go."""
    return (
        panel.stacking(common.StackingConfig().mode(kinds.StackingMode.NORMAL))
        .fill_opacity(70)
        .line_width(0)
        .color_scheme(dashboard.FieldColor().mode(parts.FieldColorModeId.PALETTE_CLASSIC_BY_NAME))
    )


def figure(title: str, description: str, unit: str, expression: str, legend: str = "") -> stat.Panel:
    return (
        _described(stat.Panel(), title, description, unit)
        .span(6)
        .height(4)
        .with_target(_query(expression).legend_format(legend or title).instant())
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .color_mode(kinds.BigValueColorMode.NONE)
    )


def matrix(title: str, description: str, expression: str, rows: str, columns: str) -> table.Panel:
    """A table with the values of one label down its side, and those of another along its top."""
    layout = {"rowField": rows, "columnField": columns, "valueField": "Value", "emptyValue": "null"}
    return (
        _described(table.Panel(), title, description, "short")
        .span(12)
        .height(8)
        .with_target(_query(expression).format(PromQueryFormat.TABLE).instant())
        .with_transformation(parts.DataTransformerConfig(id_val="groupingToMatrix", options=layout))
    )


def coloured(panel: table.Panel) -> table.Panel:
    return (
        panel.cell_options(kinds.TableColoredBackgroundCellOptions())
        .color_scheme(dashboard.FieldColor().mode(parts.FieldColorModeId.CONTINUOUS_BLUES))
        .min_width(50)
        .decimals(2)
        .span(24)
        .height(17)
    )


def _described(panel: Panel, title: str, description: str, unit: str) -> Panel:
    return panel.title(title).description(description).unit(unit).datasource(SOURCE)


def _query(expression: str, letter: str = "A") -> prometheus.Dataquery:
    return prometheus.Dataquery().ref_id(letter).datasource(SOURCE).expr(expression)


def _variable(label: str, series: str) -> dashboard.QueryVariable:
    return (
        dashboard.QueryVariable(label)
        .label(label.capitalize())
        .datasource(SOURCE)
        .query(f"label_values({series}, {label})")
        .refresh(parts.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(parts.VariableSort.NATURAL_ASC)
    )
