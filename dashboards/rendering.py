"""Every dashboard, as the text of its file."""

from pathlib import Path

from grafana_foundation_sdk.cog.encoder import JSONEncoder

from dashboards import connection_pools, databases, executors, overview

FOLDER = Path(__file__).parent


def rendered() -> dict[str, str]:
    encoder = JSONEncoder(indent=2, sort_keys=True)
    boards = (module.build() for module in (overview, executors, connection_pools, databases))
    return {f"{board.uid}.json": f"{encoder.encode(board)}\n" for board in boards}
