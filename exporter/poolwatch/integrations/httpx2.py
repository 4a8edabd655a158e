"""httpx2, a fork of httpx whose pool works the same way."""

from poolwatch.integrations.httpx import integration

INTEGRATION = integration("httpx2", core="httpcore2")
