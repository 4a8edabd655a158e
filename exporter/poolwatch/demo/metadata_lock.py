"""A schema change stops all traffic to the busiest table."""

from contextlib import suppress

from sqlalchemy import Engine, select
from sqlalchemy.exc import DBAPIError

from poolwatch.demo.shop import ORDERS, open_shop
from poolwatch.demo.stage import Stage


def behind_idle_transaction(stage: Stage) -> None:
    engine = _busy_shop(stage, orders=1000)

    def forget_to_commit() -> None:
        connection = engine.connect()
        stage.callback(connection.invalidate)  # Unlike a rollback, this also works once someone has ended the session.
        stage.root_session = connection.exec_driver_sql(stage.scratch.flavour.session_id).scalar_one()
        connection.execute(select(ORDERS).limit(1)).all()

    stage.at_onset += [forget_to_commit, lambda: _migrate(stage, "ALTER TABLE orders ADD UNIQUE (items, id)")]


def behind_running_alter(stage: Stage) -> None:
    _busy_shop(stage, orders=50_000)
    stage.at_onset.append(lambda: _migrate(stage, stage.scratch.flavour.slow_alter))


def _busy_shop(stage: Stage, orders: int) -> Engine:
    engine = stage.server_pool("main", 50, timeout=30)
    open_shop(stage, engine, workers=80, orders=orders)
    return engine


def _migrate(stage: Stage, statement: str) -> None:
    flavour, client = stage.scratch.flavour, stage.scratch.client()
    # Both connect now, because the pile-up may leave the server with no connection to give.
    connection, rescuer = client.connect(), client.connect()
    stage.callback(connection.invalidate)
    stage.callback(rescuer.invalidate)
    session = connection.exec_driver_sql(flavour.session_id).scalar_one()
    stage.root_session = stage.root_session or session

    def run() -> None:
        with suppress(DBAPIError):  # Cancelling it is the remedy.
            connection.exec_driver_sql(statement)

    migration = stage.thread("migration", run)

    @stage.callback
    def cancel() -> None:
        while migration.is_alive():  # A cancel that arrives before the statement does nothing.
            with suppress(DBAPIError):
                rescuer.exec_driver_sql(flavour.cancel.format(session))
            migration.join(0.2)
