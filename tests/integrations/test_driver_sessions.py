"""The server sessions of the drivers that are written in C."""

import os
import socket
from contextlib import closing

import psycopg2
import pytest

from poolwatch.model.application import ServerSession
from poolwatch.tracking.descriptors import peer_of
from poolwatch.tracking.sessions import server_session
from tests.run.services import finished, under_run, write_script
from tests.servers.postgresql import APP_PASSWORD
from tests.servers.programs import python_with_mysqlclient

STUCK_IN_A_QUERY = """
    import sys, threading, time, MySQLdb
    from poolwatch.tracking.sessions import server_session
    holder = MySQLdb.connect(unix_socket=sys.argv[1], user="root")
    def ask(connection, statement):
        cursor = connection.cursor()
        cursor.execute(statement)
        return cursor.fetchone()[0]
    if sys.argv[2] == "watch":
        import django.conf, django.db, poolwatch
        django.conf.settings.configure(DATABASES={"default": {"ENGINE": "django.db.backends.mysql"}})
        poolwatch.watch(django.db.connection, name="main")
    stuck = MySQLdb.connect(unix_socket=sys.argv[1], user="root")
    own_id = ask(stuck, "SELECT CONNECTION_ID()")
    ask(holder, "SELECT GET_LOCK('driver', 60)")
    (waiter := threading.Thread(target=ask, args=(stuck, "SELECT GET_LOCK('driver', 60)"))).start()
    while ask(holder, f"SELECT STATE FROM information_schema.PROCESSLIST WHERE ID = {own_id}") != "User lock":
        time.sleep(0.01)
    session = server_session(stuck)
    holder.close(), waiter.join()
    print(session.address, session.id == own_id)
"""


@pytest.mark.parametrize("way", ["run", "watch"])
def test_mysqlclients_session_is_known_while_it_is_stuck_in_a_query(way, mysql, tmp_path):
    program = [python_with_mysqlclient(tmp_path), write_script(tmp_path, STUCK_IN_A_QUERY), mysql.socket, way]
    done = finished([*(under_run() if way == "run" else []), *program], tmp_path)
    assert (done.stdout, done.stderr) == (f"{mysql.socket.resolve()} True\n", "")


def test_psycopg2s_address_is_the_peers_and_not_the_name_that_it_was_given(postgresql):
    addresses = {
        "localhost": f"127.0.0.1:{postgresql.port}",
        str(postgresql.folder): f"{postgresql.folder.resolve()}/.s.PGSQL.{postgresql.port}",
    }
    for host, address in addresses.items():
        login = {"host": host, "port": postgresql.port, "user": "app", "password": APP_PASSWORD, "dbname": "postgres"}
        with closing(psycopg2.connect(**login)) as connection, connection.cursor() as cursor:
            session = server_session(connection)
            cursor.execute("SELECT pg_backend_pid()")
            assert session == ServerSession(address, *cursor.fetchone())


def test_asking_a_socket_leaves_it_open_and_blocking_whatever_the_default_timeout():
    with socket.create_server(("127.0.0.1", 0)) as server, socket.create_connection(server.getsockname()) as client:
        socket.setdefaulttimeout(5)
        try:
            assert peer_of(client.fileno()) == f"127.0.0.1:{server.getsockname()[1]}"
        finally:
            socket.setdefaulttimeout(None)
        assert os.get_blocking(client.fileno())
