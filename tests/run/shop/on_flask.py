from flask import Blueprint, Flask

from tests.run.shop import work

app = Flask(__name__)
app.wsgi_app = work.wrapped(app.wsgi_app, "WSGIMiddleware")
orders = Blueprint("orders", __name__)
orders.add_url_rule("/<int:number>", "order", lambda number: work.order())
app.register_blueprint(orders, url_prefix="/orders")
app.add_url_rule("/status/<int:code>", "status", lambda code: ("", code), methods=["GET", "PURGE"])
app.add_url_rule("/crash", "crash", lambda: 1 / 0)
app.add_url_rule("/hang/<gate>", "hang", work.wait_for)
app.add_url_rule("/stream/<gate>", "stream", lambda gate: work.chunks(gate))
app.add_url_rule("/wedge", "wedge", work.wedge)
app.add_url_rule("/gil", "gil", work.hold_the_gil)
app.add_url_rule("/metrics", "metrics", work.metrics)
app.add_url_rule("/", "trivial", lambda: "ok")
