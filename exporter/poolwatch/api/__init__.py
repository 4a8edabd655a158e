"""What applications call. It joins tracking/ to a prometheus-client registry."""
