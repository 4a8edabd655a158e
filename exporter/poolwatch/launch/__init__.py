"""`poolwatch run`: starts the endpoint, becomes the program, and watches its pools from inside."""
