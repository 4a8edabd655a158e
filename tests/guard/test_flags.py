import argparse

import pytest

from poolwatch.cli import guard
from poolwatch.cli.main import main


@pytest.mark.parametrize("flag", ["--ddl.waiters=0", "--ddl.waiters=1.5", "--ddl.seconds=nan", "--select.seconds=5m"])
def test_a_bad_limit_is_refused(flag, capsys):
    with pytest.raises(SystemExit):
        main(["guard", flag])
    assert "number from 1" in capsys.readouterr().err


def test_it_needs_a_database(capsys):
    assert main(["guard", "--kill"]) == 1
    assert "--db" in capsys.readouterr().err


def test_every_usual_way_to_write_an_exempt_user_exempts_it():
    parser = argparse.ArgumentParser()
    guard.add_arguments(parser)
    options = parser.parse_args(["--exempt-user=backup, etl", "--exempt-user='dba'@'%'", "--exempt-user=me@corp"])
    assert {"backup", "etl", "dba", "me@corp"} <= set(options.exempt_users)
