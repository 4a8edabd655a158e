"""A dashboard's variables, links and grid."""

from collections.abc import Mapping, Sequence

from grafana_foundation_sdk.builders import dashboard
from grafana_foundation_sdk.cog.builder import Builder
from grafana_foundation_sdk.models import dashboard as model

from dashboards.panels import DATASOURCE, Panel
from dashboards.promql import SCOPE, SERVICE, Subject, select

_TAG = "poolwatch"
_GRID_WIDTH = 24


def _uid_of(title: str) -> str:
    return f"{_TAG}-{title.lower().replace(' ', '-')}"


def _link(title: str) -> dashboard.DashboardLink:
    link = dashboard.DashboardLink(title)
    # The SDK's default tucks the link away in a menu.
    link.build().placement = None  # type: ignore[assignment]
    return link


def leading_to(title: str, panel: Panel) -> Panel:
    """A click on the panel opens that dashboard, with the same selection and time range."""
    selection = "&".join(f"${{{name}:queryparam}}" for name in ("datasource", *SCOPE))
    url = f"/d/{_uid_of(title)}?{selection}&${{__url_time_range}}"
    return panel.data_links([_link(title).url(url)])


def _variable(name: str, label: str, series: str) -> dashboard.QueryVariable:
    return (
        dashboard.QueryVariable(name)
        .label(name.replace("_", " ").capitalize())
        .datasource(DATASOURCE)
        .query(f"label_values({series}, {label})")
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(model.VariableSort.ALPHABETICAL_ASC)
        .multi(True)
        .include_all(True)
        .all_value(".*" if label in ("cluster", "namespace") else ".+")
        .current(model.VariableOption(selected=True, text=["All"], value=["$__all"]))
    )


def _variables(subjects: Sequence[Subject]) -> list[Builder[model.VariableModel]]:
    names = "|".join(f"poolwatch_{subject.prefix}_{subject.always}" for subject in subjects)
    return [
        dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus"),
        *(
            _variable(label, label, select("", f'__name__=~"{names}"', scope=SCOPE[:n]))
            for n, label in enumerate(SCOPE)
        ),
        *(_variable(one.variable, one.label, one.narrowed_by("")(one.always)) for one in subjects if one.variable),
    ]


def _incidents() -> dashboard.AnnotationQuery:
    causes = select("poolwatch_finding", 'role="cause"', 'severity="critical"')
    annotation = dashboard.AnnotationQuery()
    annotation.build().placement = None  # type: ignore[assignment]
    return (
        annotation.name("Incidents")
        .datasource(DATASOURCE)
        .icon_color("red")
        .expr(f"group by ({', '.join(SERVICE)}, kind, subject, site) ({causes})")
        .step("15s")
        .title_format("{{kind}} {{subject}}")
        .text_format("{{site}}")
        .tag_keys(",".join(SERVICE))
    )


def board(
    title: str, about: str, subjects: Sequence[Subject], rows: Mapping[str, Sequence[Sequence[Panel]]]
) -> model.Dashboard:
    """Each row is a question, and the lines of panels that answer it. A line's panels share its width."""
    siblings = _link(_TAG).type(model.DashboardLinkType.DASHBOARDS).tags([_TAG])
    builder = (
        dashboard.Dashboard(f"{_TAG} / {title}")
        .uid(_uid_of(title))
        .description(about)
        .tags([_TAG])
        .readonly()
        .time("now-30m", "now")
        .refresh("30s")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .annotation(_incidents())
        .variables(_variables(subjects))
        .link(siblings.include_vars(True).keep_time(True))
    )
    for question, lines in rows.items():
        builder.with_row(dashboard.Row(question))
        for line in lines:
            for panel in line:
                builder.with_panel(panel.span(_GRID_WIDTH // len(line)))
    built = builder.build()
    for number, placed in enumerate(built.panels or (), 1):
        placed.id_val = number
    return built
