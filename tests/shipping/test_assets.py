import resource
import subprocess

import pytest

from poolwatch.cli.main import main
from tests.rules.shipped import ROOT
from tests.servers.exporter import POOLWATCH
from tests.shipping.checks import assets_in

EDIT = "# Ours.\n"


@pytest.fixture
def edited(tmp_path):
    file = tmp_path / "alert_rules/alertmanager.yml"
    file.parent.mkdir()
    file.write_text(EDIT)
    return file


def test_it_makes_the_folder_and_a_second_run_changes_nothing(tmp_path, capsys):
    folder = tmp_path / "new/monitoring"
    for verb in ("wrote", "unchanged"):
        assert main(["assets", str(folder)]) == 0
        assert {line.split()[0] for line in capsys.readouterr().out.splitlines()} == {verb}
    assert assets_in(folder) == assets_in(ROOT)
    assert len([path for path in folder.rglob("*") if path.is_file()]) == len(assets_in(ROOT))


def test_an_edited_file_is_named_and_nothing_is_written(tmp_path, edited, capsys):
    assert main(["assets", str(tmp_path)]) == 1
    assert "alert_rules/alertmanager.yml. Add --overwrite" in capsys.readouterr().err
    assert list(assets_in(tmp_path).values()) == [EDIT.encode()]


def test_keep_writes_all_but_the_edited_file(tmp_path, edited):
    assert main(["assets", "--keep", str(tmp_path)]) == 0
    assert assets_in(tmp_path) == assets_in(ROOT) | {edited.relative_to(tmp_path): EDIT.encode()}


def test_overwrite_replaces_it_in_its_mode_and_leaves_the_users_own_files(tmp_path, edited):
    edited.chmod(0o600)
    own = edited.with_name("own.rules.yml")
    own.write_text(EDIT)
    assert main(["assets", "--overwrite", str(tmp_path)]) == 0
    assert assets_in(tmp_path) == assets_in(ROOT) | {own.relative_to(tmp_path): EDIT.encode()}
    assert edited.stat().st_mode & 0o777 == 0o600


def test_a_file_in_place_of_the_folder_is_one_clear_error(edited, capsys):
    assert main(["assets", str(edited)]) == 1
    assert capsys.readouterr().err == f"poolwatch: cannot write {edited}/alert_rules: Not a directory\n"


def test_a_write_that_fails_midway_leaves_the_old_file_whole(tmp_path, edited):
    result = subprocess.run(
        [*POOLWATCH, "assets", "--overwrite", tmp_path],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)),
        env={"PYTHONDONTWRITEBYTECODE": "1"},
        capture_output=True,
        text=True,
    )
    assert (result.returncode, result.stderr) == (1, f"poolwatch: cannot write {tmp_path}: File too large\n")
    assert [path.read_text() for path in edited.parent.iterdir()] == [EDIT]
