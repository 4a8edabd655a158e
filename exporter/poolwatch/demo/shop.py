"""A web shop: worker threads, a connection pool and a table of orders."""

import random

from sqlalchemy import Column, Engine, Integer, MetaData, Table, select

from poolwatch.demo.stage import Dial, Stage

ORDERS = Table(
    "orders", MetaData(), Column("id", Integer, primary_key=True, autoincrement=False), Column("items", Integer)
)


def open_shop(stage: Stage, engine: Engine, *, workers: int, orders: int = 1000) -> None:
    with engine.begin() as connection:
        ORDERS.create(connection)
        connection.execute(ORDERS.insert().values(id=0, items=1))
        for doubling in range((orders - 1).bit_length()):
            copies = select(ORDERS.c.id + 2**doubling, ORDERS.c["items"])
            connection.execute(ORDERS.insert().from_select(["id", "items"], copies))

    def show_order() -> None:
        with stage.operation("show_order"), engine.connect() as connection:
            connection.execute(select(ORDERS).where(ORDERS.c.id == random.randrange(orders))).one()
            stage.pause(random.uniform(0.01, 0.08))

    def add_item() -> None:
        with stage.operation("add_item"):
            stage.pause(random.uniform(0.05, 0.2))
            with engine.begin() as connection:
                order = ORDERS.c.id == random.randrange(orders)
                connection.execute(ORDERS.update().where(order).values(items=ORDERS.c["items"] + 1))

    web = stage.executor("web", workers)
    stage.traffic(web, show_order, Dial(15), callers=200)
    stage.traffic(web, add_item, Dial(3), callers=40)
