"""What watching adds to a SQLAlchemy checkout and return, beside OpenTelemetry's instrumentation."""

import tempfile
import time
from statistics import median

from opentelemetry.instrumentation.sqlalchemy import SQLAlchemyInstrumentor
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from sqlalchemy import create_engine
from sqlalchemy.engine import Engine

import poolwatch
from benchmarks.measuring import interleave, median_ratio, report

CHECKOUTS = 2000


def cpu_per_checkout(connect):
    started = time.process_time()
    for _ in range(CHECKOUTS):
        connect().close()
    return (time.process_time() - started) / CHECKOUTS


def main():
    with tempfile.TemporaryDirectory() as folder:
        bare, watched, traced = (create_engine(f"sqlite:///{folder}/benchmark.db") for _ in range(3))
        poolwatch.watch(watched, name="benchmark")
        # Bound first, since OpenTelemetry patches Engine.connect for every engine.
        connects = {"bare": bare.connect, "poolwatch": watched.connect}
        meters = MeterProvider([InMemoryMetricReader()])
        SQLAlchemyInstrumentor().instrument(engine=traced, meter_provider=meters, skip_dep_check=True)
        assert connects["bare"].__func__ is not vars(Engine)["connect"]
        connects["OpenTelemetry, metrics only"] = traced.connect
        cpu = interleave({name: lambda one=one: cpu_per_checkout(one) for name, one in connects.items()}, 41)
    report("engine.connect().close(): bare", median(cpu["bare"]) * 1e6, "us")
    for name in list(connects)[1:]:
        target = 1.3 if name == "poolwatch" else None
        report(f"engine.connect().close(): {name}", median_ratio(cpu[name], cpu["bare"]), "x bare", at_most=target)


if __name__ == "__main__":
    main()
