"""A checked endpoint. Whatever asks a model goes through a session."""

from jevify.rungs.protocol import Scored
from jevify.session.asker import Outcome
from jevify.session.run import CheckedRun, Done, Method, ReadRequest
from jevify.session.session import Session
from jevify.wire.showing import curl_command, shown_request

__all__ = [
    "CheckedRun",
    "Done",
    "Method",
    "Outcome",
    "ReadRequest",
    "Scored",
    "Session",
    "curl_command",
    "shown_request",
]
