"""Cuts JSON down to a size."""

from typing import Any

import msgspec

from poolwatch.model.incidents import Json

_MAX_ITEMS = 256
_CHARACTERS_PER_ITEM = 128


def trimmed(value: Json, max_bytes: int) -> Json:
    """Every list loses its tail, and at last every text, until it fits. `is_trimmed` then says so."""
    items = _MAX_ITEMS
    while len(msgspec.json.encode(cut := _cut(value, items))) > max_bytes and items > 1:
        items //= 2
    return {**cut, "is_trimmed": True} if items < _MAX_ITEMS else dict(cut)


def text(value: str, length: int = _MAX_ITEMS) -> str:
    """A file's name may hold what UTF-8 cannot."""
    return (value if len(value) <= length else f"{value[:length]}…").encode(errors="replace").decode()


def _cut(value: Any, items: int) -> Any:
    if isinstance(value, dict):
        return {key: _cut(each, items) for key, each in value.items()}
    if isinstance(value, (list, tuple)):
        return [_cut(each, items) for each in value[:items]]
    return text(value, items * _CHARACTERS_PER_ITEM) if isinstance(value, str) else value
