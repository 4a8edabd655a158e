"""Where the rules, dashboards and runbooks are."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel holds copies. An editable install has only the clone's own.
SHIPPED = _PACKAGE / "shipped" if (_PACKAGE / "shipped").is_dir() else _PACKAGE.parents[1]
