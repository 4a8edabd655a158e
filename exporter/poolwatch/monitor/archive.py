"""The latest incidents: in memory, and on disk where there is a directory."""

import logging
from functools import partial
from pathlib import Path

import msgspec
from msgspec.structs import replace

from poolwatch.model.incidents import VERSION, Incident, Summary
from poolwatch.monitor.incident_files import IncidentFiles, how_many_fit
from poolwatch.monitor.jobs import JobQueue

log = logging.getLogger(__name__)


class _Header(msgspec.Struct):
    version: int


class Archive:
    """One thread writes to it, and any may read."""

    def __init__(self, directory: str | Path | None = None) -> None:
        self._files = IncidentFiles(directory) if directory else None
        self._writes = JobQueue("poolwatch-incident-files")
        self._is_failing = False
        self._incidents: dict[str, tuple[Summary, bytes]] = {}  # The last written first. Replaced, never changed.
        for path in reversed(self._files.kept() if self._files else ()):
            try:
                self._remember(_read(path))
            except (OSError, ValueError, RecursionError, msgspec.DecodeError) as error:
                log.warning("poolwatch skips the incident in %s: %s", path, error)

    def summaries(self) -> list[Summary]:
        """The latest first."""
        return sorted((summary for summary, _ in self._incidents.values()), key=lambda one: -one.start)

    def get(self, incident_id: str) -> bytes | None:
        """As JSON."""
        found = self._incidents.get(incident_id)
        return found[1] if found else None

    def put(self, incident: Incident) -> None:
        content = self._remember(incident)
        if self._files:
            self._writes.put(incident.summary.id, partial(self._write, self._files, incident.summary.id, content))

    def flush(self, timeout: float) -> None:
        self._writes.join(timeout)

    def _remember(self, incident: Incident) -> bytes:
        summary, content = incident.summary, msgspec.json.encode(incident)
        entries = [(summary, content), *(one for one in self._incidents.values() if one[0].id != summary.id)]
        self._incidents = {one[0].id: one for one in entries[: how_many_fit(len(one[1]) for one in entries)]}
        return content

    def _write(self, files: IncidentFiles, incident_id: str, content: bytes) -> None:
        try:
            files.write(incident_id, content)
        except OSError as error:
            if not self._is_failing:
                log.error("cannot write to %s, so incidents are only in memory: %s", files.directory, error.strerror)
            self._is_failing = True
        else:
            self._is_failing = False


def _read(path: Path) -> Incident:
    content = path.read_bytes()
    if (version := msgspec.json.decode(content, type=_Header).version) != VERSION:
        raise ValueError(f"its format is version {version}, and this poolwatch reads version {VERSION}")
    incident = msgspec.json.decode(content, type=Incident)
    if incident.summary.state == "closed":
        return incident
    return replace(incident, summary=replace(incident.summary, state="interrupted"))
