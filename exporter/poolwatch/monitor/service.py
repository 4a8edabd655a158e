"""What an incident calls the program that had it."""

import os
import re
from collections.abc import Sequence


def service_name(command: Sequence[str]) -> str:
    """OpenTelemetry's name for it, or else the program's. Its arguments may hold a password."""
    if name := os.environ.get("OTEL_SERVICE_NAME"):
        return name
    program, *arguments = (os.path.basename(word) for word in command or ["python"])
    script = next((word for word in arguments[:2] if word != "-m"), "")
    return script if program.startswith("python") and re.fullmatch(r"\w[\w.-]*", script) else program
