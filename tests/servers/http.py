"""Reading a local server's pages and metrics."""

from urllib.request import ProxyHandler, Request, build_opener

from prometheus_client.parser import text_string_to_metric_families

_DIRECT = build_opener(ProxyHandler({}))


def get(url, headers=None, timeout=15):
    with _DIRECT.open(Request(url, headers=headers or {}), timeout=timeout) as response:
        return response.read().decode()


class Scrape:
    """A parsed exposition. Names go without the poolwatch_ prefix, and labels match as a subset."""

    def __init__(self, text):
        self.text = text
        self.samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]

    def series(self, name, /, **labels):
        name = f"poolwatch_{name}"
        return [one for one in self.samples if one.name == name and labels.items() <= one.labels.items()]

    def value(self, name, /, **labels):
        """The one matching series' value, or None when it is absent."""
        found = self.series(name, **labels)
        assert len(found) <= 1, found
        return found[0].value if found else None


def scrape(url, **options):
    return Scrape(get(url, **options))
