"""A prompt, and its two forms: chat messages and raw text."""

from dataclasses import dataclass, replace
from typing import Any, Self

from jevify.core.images import Image


@dataclass(frozen=True)
class Prompt:
    """Everything that precedes the answer row."""

    text: str
    images: tuple[Image, ...] = ()
    system: str | None = None
    prefill: str = ""
    begun: str = ""  # the beginning of a label, to read on behind
    later_turns: tuple[tuple[str, str], ...] = ()  # a reply, then the next question

    def but(self, **changes: Any) -> Self:
        return replace(self, **changes)

    @property
    def reply(self) -> str:
        """What the assistant has said so far."""
        return self.prefill + self.begun

    def messages(self, answer: str = "") -> list[dict[str, Any]]:
        content: Any = self.text
        if self.images:
            parts = [{"type": "image_url", "image_url": {"url": i.data_url}} for i in self.images]
            content = [*parts, {"type": "text", "text": self.text}]
        turns = [("system", self.system)] if self.system else []
        turns.append(("user", content))
        for reply, question in self.later_turns:
            turns += [("assistant", reply), ("user", question)]
        if self.reply + answer:
            turns.append(("assistant", self.reply + answer))
        return [{"role": role, "content": said} for role, said in turns]

    def raw(self, answer: str = "") -> str:
        opening = f"{self.system}\n\n" if self.system else ""
        prefill = f"\n{self.prefill}" if self.prefill else ""
        return opening + self.text + prefill + self.begun + answer

    def spaced(self, answer: str) -> str:
        """An answer as it is written after this prompt's prefill."""
        return f" {answer}" if self.prefill[-1:].strip() else answer
