"""Renders a report as one self-contained HTML file."""

import io

import jinja2
import matplotlib
from markupsafe import Markup
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from offhook.loadtest.report import Chart, Report

_GREY = "#7d8590"  # Legible on both the light and the dark page.
_STYLE = {
    "svg.fonttype": "none",
    "text.parse_math": False,
    "font.size": 9,
    "axes.grid": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "axes.prop_cycle": cycler(color=["#2f81f7", "#e8871e", "#2da44e", "#a371f7", "#db61a2", "#1b9aaa", "#9a6700"]),
    "grid.alpha": 0.2,
    "legend.frameon": False,
    **dict.fromkeys(("text.color", "axes.labelcolor", "axes.edgecolor", "xtick.color", "ytick.color"), _GREY),
}
_TARGET_STYLES = {"p95": "--", "p99": ":"}
MAX_MARKED_POINTS = 20


def render_page(report: Report) -> str:
    templates = jinja2.Environment(loader=jinja2.PackageLoader("offhook.loadtest", "."), autoescape=True)
    charts = [(chart.title, _render_chart(chart)) for chart in report.charts if any(chart.lines.values())]
    return templates.get_template("page.html").render(report=report, charts=charts)


def _render_chart(chart: Chart) -> Markup:
    with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
        figure = Figure(figsize=(5.4, 3), layout="constrained")
        axes = figure.subplots()
        for label, points in chart.lines.items():
            if points:
                marker = "o" if len(points) <= MAX_MARKED_POINTS else None
                axes.plot(*zip(*points, strict=True), label=label, marker=marker, markersize=4, linewidth=1.4)
        for target, (rank, style) in zip(chart.targets, _TARGET_STYLES.items(), strict=False):
            axes.axhline(target, label=f"{rank} target", color="#f85149", linestyle=style, linewidth=1)
        axes.set(xlabel=chart.x_label, ylim=(0, 1.08 * max(axes.dataLim.ymax, 1, *chart.targets)))
        figure.legend(loc="outside upper left", ncols=3 if len(max(chart.lines, key=len)) < 24 else 1)
        figure.savefig(svg := io.StringIO(), format="svg", transparent=True)
    return Markup(svg.getvalue()[svg.getvalue().index("<svg") :])
