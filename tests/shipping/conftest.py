import shutil

import pytest

from tests.rules.shipped import ROOT


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A copy of the project as it stands, uncommitted changes included, outside the checkout."""
    copy = tmp_path_factory.mktemp("source") / "poolwatch"
    junk = shutil.ignore_patterns(".git", ".venv*", ".servers", ".*_cache", ".hypothesis", "__pycache__")
    return shutil.copytree(ROOT, copy, ignore=junk)
