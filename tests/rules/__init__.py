"""The shipped rules and Alertmanager configuration, under promtool and the real programs."""
