"""A checked endpoint. Whatever asks a model goes through a session."""

from jevify.rungs.protocol import Scored
from jevify.session.asker import MAX_IMAGES, Cloze, Outcome
from jevify.session.run import CheckedRun, Done, Method
from jevify.session.session import Session

__all__ = ["MAX_IMAGES", "CheckedRun", "Cloze", "Done", "Method", "Outcome", "Scored", "Session"]
