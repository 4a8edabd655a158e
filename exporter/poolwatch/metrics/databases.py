"""Metrics of database servers."""

from poolwatch.metrics.metric import Metric, Subject
from poolwatch.model.database import DatabaseSnapshot

DATABASES: Subject[DatabaseSnapshot] = Subject(
    title="Databases",
    prefix="poolwatch_db_",
    label="target",
    label_value=lambda db: db.target,
    is_live=lambda db: True,
    metrics=(Metric("up", "gauge", "1 if the server answered.", lambda db: db.down is None),),
)
