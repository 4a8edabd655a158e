"""Taken before gevent or eventlet can replace them: a green thread would stop whenever the program blocks.

A thread started this way is also absent from `threading.enumerate()`, which programs join and count.
"""

from _thread import start_new_thread as start_thread
from time import sleep

__all__ = ["sleep", "start_thread"]
