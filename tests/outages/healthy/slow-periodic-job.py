"""Beside a quick web app, a job that is slow by nature runs every two minutes, under a lock that nobody else wants.

It runs a 25 s PostgreSQL report, waits 20 s for a child process, and takes 15 s to upload.
"""

import os
import subprocess
import threading
import time

import _stage
import requests
import waitress
from flask import Flask
from psycopg_pool import ConnectionPool

ARCHIVE = _stage.upstream()
app = Flask(__name__)
pool = ConnectionPool(os.environ["DATABASE_URL"], min_size=4, open=True)
one_at_a_time = threading.Lock()


@app.get("/")
def home():
    with pool.connection() as connection:
        return str(connection.execute("SELECT 1").fetchone())


def report():
    while True:
        with one_at_a_time:
            with pool.connection() as connection:
                connection.execute("SELECT pg_sleep(25)")
            subprocess.run(["sleep", "20"], check=True)
            requests.get(f"{ARCHIVE}/15", timeout=60)
        time.sleep(60)


port = _stage.free_port()
_stage.callers(port, "/", pause=2)
_stage.onset_once_serving(port, report, seconds=660)
waitress.serve(app, host="127.0.0.1", port=port)
