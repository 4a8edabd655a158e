"""Each way of installing it, in a bare environment outside the checkout."""

import os
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

from tests.servers.http import get
from tests.servers.processes import free_port
from tests.shipping.checks import assert_names_the_root_blocker, assets_in, output_of, serving

pytestmark = pytest.mark.timeout(600)  # The first one downloads the dependencies.


def built(kind, source, folder):
    output_of(find_uv_bin(), "build", f"--{kind}", "--python", sys.executable, "--out-dir", folder / "dist", source)
    return list(folder.glob("dist/poolwatch-*"))


def git_url(source):
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for arguments in (["init"], ["add", "."], ["commit", "--message", "Everything"]):
        output_of(*git, *arguments, cwd=source, env={"GIT_CONFIG_GLOBAL": os.devnull, "PATH": os.environ["PATH"]})
    return [f"git+{source.as_uri()}"]


WAYS = {
    "wheel": lambda source, folder: built("wheel", source, folder),
    "sdist": lambda source, folder: built("sdist", source, folder),
    "git": lambda source, _: git_url(source),
    "editable": lambda source, _: ["--editable", source],
}


@pytest.fixture(scope="module", params=WAYS)
def environment(request, source, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    what = WAYS[request.param](source, folder)
    output_of(find_uv_bin(), "venv", "--python", sys.executable, folder / "env")
    install = [find_uv_bin(), "pip", "install", "--python", folder / "env"]
    output_of(*install, "--constraint", source / "requirements.lock", *what, cwd=folder)
    return folder / "env"


def test_it_names_the_root_blocker_with_only_its_declared_dependencies(environment, mysql, tmp_path):
    port = free_port()
    command = [environment / "bin/poolwatch", "serve", f"--db=main={mysql.monitor_url}"]
    command.append(f"--web.listen-address=127.0.0.1:{port}")
    with serving(command, port, tmp_path / "log", cwd=tmp_path, env={}) as process:
        assert_names_the_root_blocker(port, mysql)
        assert '<h2 id="metadatalockpileup">' in get(f"http://127.0.0.1:{port}/runbooks")
    assert process.returncode == 0


def test_it_writes_the_rules_and_dashboards_of_its_source(environment, source, tmp_path):
    output_of(environment / "bin/poolwatch", "assets", ".", cwd=tmp_path, env={})
    assert assets_in(tmp_path) == assets_in(source)


def test_it_installs_one_package_with_all_its_data_and_nothing_optional(environment, source, tmp_path):
    script = (
        "import poolwatch; from importlib.util import find_spec; print(poolwatch.__path__[0]);"
        "print(*filter(find_spec, ['dashboards', 'deploy', 'exporter', 'tests', 'sqlalchemy', 'psycopg']))"
    )
    package, strays = output_of(environment / "bin/python", "-I", "-c", script, cwd=tmp_path).splitlines()
    assert strays == ""
    original = source / "exporter/poolwatch"
    files = [path.relative_to(original) for path in original.rglob("*") if path.is_file()]
    assert [name for name in files if "__pycache__" not in name.parts and not Path(package, name).exists()] == []
