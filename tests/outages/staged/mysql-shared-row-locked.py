"""Mechanism: each request locks its order together with a joined row that all orders share, and keeps the MySQL lock
through slow work, so unrelated requests run one at a time.

A right diagnosis mentions: the contended row lock, and the locking query or the work done under it.
Report: https://github.com/gip-inclusion/les-emplois/pull/6310
"""

import itertools
import os
import time

import _stage
import waitress
from flask import Flask
from sqlalchemy import NullPool, create_engine, make_url, text

app = Flask(__name__)
server = make_url(os.environ["DATABASE_URL"]).set(drivername="mysql+pymysql")
with create_engine(server, poolclass=NullPool).begin() as setup:
    setup.execute(text("CREATE DATABASE hiring"))
engine = create_engine(server.set(database="hiring"), pool_size=10)
with engine.begin() as setup:
    setup.execute(text("CREATE TABLE criteria (id int PRIMARY KEY)"))
    setup.execute(text("CREATE TABLE orders (id int PRIMARY KEY, criterion int)"))
    setup.execute(text("INSERT INTO criteria VALUES (1)"))
    setup.execute(text("INSERT INTO orders VALUES (:id, 1)"), [{"id": number} for number in range(50)])
LOCK = text("SELECT * FROM orders JOIN criteria ON criteria.id = criterion WHERE orders.id = :id FOR UPDATE")
orders = itertools.cycle(range(50))


@app.get("/certify")
def certify():
    with engine.begin() as connection:
        connection.execute(LOCK, {"id": next(orders)})  # culprit
        time.sleep(2)  # culprit
    return "ok"


port = _stage.free_port()
_stage.callers(port, "/certify", 10, delay=3, timeout=12)
_stage.onset_once_serving(port)
waitress.serve(app, host="127.0.0.1", port=port, threads=8)
