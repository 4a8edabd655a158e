"""A file for each incident. This imports little, since `run` checks the directory before the program starts."""

import os
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from itertools import accumulate, islice
from pathlib import Path

from poolwatch.errors import ConfigError

# In memory and on disk alike.
MAX_INCIDENTS = 100
MAX_BYTES = 8 * 2**20

_DRAFT = ".incident-"


def how_many_fit(sizes: Iterable[int]) -> int:
    return sum(total <= MAX_BYTES for total in accumulate(islice(sizes, MAX_INCIDENTS)))


class IncidentFiles:
    """It touches no file that it could not have written."""

    def __init__(self, directory: str | Path) -> None:
        self.directory = Path(directory).absolute()
        try:
            self.directory.mkdir(0o700, parents=True, exist_ok=True)
        except OSError as error:
            why = "it is not a directory" if isinstance(error, FileExistsError) else error.strerror
            raise ConfigError(f"cannot keep incidents in {self.directory}: {why}") from None
        # No trial write: a full disk must not stop a program from starting.
        if not os.access(self.directory, os.R_OK | os.W_OK | os.X_OK):
            raise ConfigError(f"cannot keep incidents in {self.directory}: this user may not read and write there")

    def kept(self) -> list[Path]:
        """Those within the bounds, the last written first."""
        files = self._files()
        return list(files)[: how_many_fit(files.values())]

    def write(self, incident_id: str, content: bytes) -> None:
        """Whole or not at all, and nothing older goes until it is written."""
        descriptor, draft = tempfile.mkstemp(prefix=_DRAFT, dir=self.directory)  # For its owner alone.
        try:
            with open(descriptor, "wb") as file:
                file.write(content)
                file.flush()
                os.fsync(descriptor)
            os.replace(draft, self.directory / f"incident-{incident_id}.json")
        finally:
            # This one if it failed, and any that a killed process left.
            for path in self.directory.glob(f"{_DRAFT}*"):
                path.unlink(missing_ok=True)
        files = self._files()
        for path in list(files)[how_many_fit(files.values()) :]:
            path.unlink(missing_ok=True)

    def _files(self) -> dict[Path, int]:
        """With their sizes. One that is too large by itself is not ours, and must not push the others out."""
        found = []
        for path in self.directory.glob("incident-????????T??????Z-????.json"):
            with suppress(OSError):
                if path.is_file() and (status := path.stat()).st_size <= MAX_BYTES // 4:
                    found.append((status.st_mtime_ns, path, status.st_size))
        return {path: size for _, path, size in sorted(found, reverse=True)}
