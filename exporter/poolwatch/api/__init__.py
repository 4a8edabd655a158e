"""What applications call. It joins instrument/ to a prometheus-client registry."""
