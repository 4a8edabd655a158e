"""PyMySQL's connections."""

from poolwatch.hooks.integration import Integration
from poolwatch.model.application import ServerSession
from poolwatch.tracking.sessions import peer_address

INTEGRATION = Integration(session=lambda one: ServerSession(peer_address(one._sock.getpeername()), one.thread_id()))
