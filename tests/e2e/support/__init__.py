"""What the end-to-end tests share. Outside lab*.py, use only pytest and the standard library."""

from .client import Api, Command, Response, Result, Sandbox, new_key
from .events import EventStream, output_of
from .server import AIRLOCK, ROOT, RUNTIME, Server
from .waiting import guard, wait_until

__all__ = [
    "AIRLOCK",
    "ROOT",
    "RUNTIME",
    "Api",
    "Command",
    "EventStream",
    "Response",
    "Result",
    "Sandbox",
    "Server",
    "guard",
    "new_key",
    "output_of",
    "wait_until",
]
