"""Waits that the servers' own source has, beyond the everyday ones."""

import pytest

from poolwatch.databases.mysql.summary import awaited_in
from tests.databases.mysql.looking import look, roots
from tests.servers.mysql import mysql_server
from tests.staging.mysql import staged

GLOBAL_WAIT = ("Waiting for global read lock", "Waiting for backup lock")


def test_every_state_that_the_server_has_for_a_lock_wait_counts_as_one(mysql):
    named = "SELECT NAME FROM performance_schema.setup_instruments WHERE NAME LIKE 'stage/%/Waiting for % lock'"
    states = [name.rpartition("/")[2] for (name,) in mysql.execute(named)]
    assert "Waiting for acl cache lock" in states
    assert [state for state in [*states, "Waiting for table backup lock"] if not awaited_in(state)] == []


def test_writers_behind_a_read_lock_that_itself_waits_lead_to_the_running_write(sighted):
    writer = sighted.block("UPDATE orders SET n = SLEEP(600) WHERE id = 1", "User sleep")
    sighted.block("FLUSH TABLES WITH READ LOCK", *GLOBAL_WAIT)
    for _ in range(2):
        sighted.block("UPDATE customers SET n = 1", *GLOBAL_WAIT)
    assert roots(look(sighted.server)) == {(writer, "global", "", 3)}


@pytest.mark.parametrize("tables", ["orders READ", "customers WRITE, orders AS o READ"])
def test_a_waiting_lock_tables_read_is_behind_the_writer_and_not_a_reader(sighted, tables):
    sighted.session("BEGIN", "SELECT * FROM orders")
    writer = sighted.session("BEGIN", "UPDATE orders SET n = 1")
    sighted.block(f"LOCK TABLES {tables}")
    assert roots(look(sighted.server)) == {(writer, "metadata", "orders", 1)}


def test_names_in_another_case_match_where_the_server_folds_them():
    with mysql_server("mariadb", "--lower-case-table-names=1") as server, staged(server) as stage:
        server.execute("INSTALL SONAME 'metadata_lock_info'")
        holder = stage.session("BEGIN", "SELECT * FROM Orders")
        stage.block("DROP TABLE ORDERS")
        stage.crowd(2, f"SELECT * FROM {stage.schema.upper()}.Orders")
        assert roots(look(server)) == {(holder, "metadata", "orders", 3)}
