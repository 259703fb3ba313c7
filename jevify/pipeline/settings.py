"""What a session is opened with. Unlike a session, it can be sent to another process."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from jevify.core.progress import Progress
from jevify.pipeline.replicas import Replicas
from jevify.prompting.examples import Examples
from jevify.recipe.schema import Recipe
from jevify.session.session import Session


@dataclass(frozen=True)
class SessionSettings:
    """With no `urls`, the recipe's own address is asked. Several are replicas."""

    recipe: Recipe
    urls: Sequence[str]
    tuned: bool
    rotations: int | None
    examples: Examples

    def open(self, progress: Progress) -> Session:
        setup: dict[str, Any] = {
            "tuned": self.tuned,
            "rotations": self.rotations,
            "examples": self.examples,
        }
        if len(self.urls) > 1:
            return Replicas(self.recipe, self.urls, progress, **setup)
        return Session(self.recipe, url=self.urls[0] if self.urls else None, **setup)
