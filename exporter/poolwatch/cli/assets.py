"""`poolwatch assets`: the shipped rules and dashboards, for those who have no clone."""

import argparse
from pathlib import Path

from poolwatch.errors import PoolwatchError
from poolwatch.web.shipped import SHIPPED

_PATTERNS = ("alert_rules/*.yml", "dashboards/*.json")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="gets alert_rules/ and dashboards/")
    existing = parser.add_mutually_exclusive_group()
    existing.add_argument("--overwrite", action="store_true", help="replace files that differ from the shipped ones")
    existing.add_argument("--keep", action="store_true", help="leave those files, and write only the missing ones")


def _shipped() -> dict[Path, bytes]:
    files = {path.relative_to(SHIPPED): path.read_bytes() for one in _PATTERNS for path in sorted(SHIPPED.glob(one))}
    if not files:
        raise PoolwatchError("this installation has no rules or dashboards; install poolwatch again from a clone")
    return files


def run(options: argparse.Namespace) -> int:
    try:
        _write({options.folder / name: content for name, content in _shipped().items()}, options)
    except OSError as error:
        raise PoolwatchError(f"cannot write {error.filename or options.folder}: {error.strerror}") from None
    return 0


def _write(files: dict[Path, bytes], options: argparse.Namespace) -> None:
    present = {path: path.read_bytes() == content for path, content in files.items() if path.exists()}
    differing = [path for path, same in present.items() if not same]
    if differing and not (options.overwrite or options.keep):
        names = ", ".join(str(path.relative_to(options.folder)) for path in differing)
        raise PoolwatchError(
            f"nothing was written, because these differ from the shipped files: {names}. "
            "Add --overwrite to replace them, or --keep to leave them"
        )
    for path, content in files.items():
        if present.get(path):
            print(f"unchanged {path}")
        elif path in present and options.keep:
            print(f"kept      {path}")
        else:
            _replace(path.resolve(), content)
            print(f"{'replaced ' if path in present else 'wrote    '} {path}")


def _replace(path: Path, content: bytes) -> None:
    """Whole or not at all: half a rule file, as on a full disk, would stop Prometheus from starting."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.part")
    try:
        draft.write_bytes(content)
        if path.exists():
            draft.chmod(path.stat().st_mode)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
