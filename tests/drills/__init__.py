"""The incidents, staged side by side under a real Prometheus and Alertmanager on the shipped rules."""
