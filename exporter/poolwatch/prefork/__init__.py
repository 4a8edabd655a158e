"""One set of figures from many processes: each publishes to a private directory, and any reader merges them."""
