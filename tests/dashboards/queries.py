"""The committed dashboards, and their queries as Grafana would send them."""

import json
from pathlib import Path
from string import Template

FOLDER = Path(__file__).resolve().parents[2] / "dashboards"
BOARDS = {path.stem.removeprefix("poolwatch-"): json.loads(path.read_bytes()) for path in sorted(FOLDER.glob("*.json"))}


def panels(board):
    return [panel for panel in BOARDS[board]["panels"] if panel["type"] != "row"]


def panel(board, title):
    (found,) = (one for one in panels(board) if one["title"] == title)
    return found


def substituted(board, expr, **chosen):
    """With All chosen for every variable that is not given. A variable that the dashboard lacks is an error."""
    everything = {one["name"]: one["allValue"] for one in BOARDS[board]["templating"]["list"] if "allValue" in one}
    return Template(expr.replace('"$1"', '"$$1"')).substitute(everything | chosen, __rate_interval="2m")


def panel_queries():
    """(title, PromQL) for every query of every panel."""
    return [
        (f"{board}: {one['title']} ({target['refId']})", substituted(board, target["expr"]))
        for board in BOARDS
        for one in panels(board)
        for target in one["targets"]
    ]
