"""A prompt, and its two forms: chat messages and raw text."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from jevify.core.images import Image
from jevify.core.questions import Question


@dataclass(frozen=True)
class Prompt:
    """Everything that precedes the answer row."""

    text: str
    images: tuple[Image, ...] = ()
    system: str | None = None
    prefill: str = ""
    begun: str = ""  # the beginning of a label, to read on after
    later_turns: tuple[tuple[str, str], ...] = ()  # a reply, then the next question
    question: Question | None = None  # for the server to word; `text` is then the state
    # Only in a user's own prompt:
    is_verbatim: bool = False
    earlier_turns: tuple[tuple[str, str], ...] = ()  # role and content, before `text`
    role: str = "user"  # of `text`
    images_at: tuple[int, bool] | None = None  # their turn, and whether they follow its text
    template_args: Mapping[str, Any] | None = None

    def but(self, **changes: Any) -> Self:
        return replace(self, **changes)

    @property
    def reply(self) -> str:
        """What the assistant has said so far."""
        return self.prefill + self.begun

    @property
    def whole_text(self) -> str:
        return "\n".join([*(content for _, content in self.earlier_turns), self.text])

    def messages(self, answer: str = "") -> list[dict[str, Any]]:
        turns: list[tuple[str, Any]] = [("system", self.system)] if self.system else []
        turns += [*self.earlier_turns, (self.role, self.text)]
        if self.images:
            at, follow = self.images_at or (-1, False)
            parts = [{"type": "image_url", "image_url": {"url": i.data_url}} for i in self.images]
            text = {"type": "text", "text": turns[at][1]}
            turns[at] = (turns[at][0], [text, *parts] if follow else [*parts, text])
        for reply, question in self.later_turns:
            turns += [("assistant", reply), ("user", question)]
        if self.reply + answer:
            turns.append(("assistant", self.reply + answer))
        return [{"role": role, "content": said} for role, said in turns]

    def raw(self, answer: str = "") -> str:
        opening = f"{self.system}\n\n" if self.system else ""
        prefill = f"\n{self.prefill}" if self.prefill else ""
        return opening + self.text + prefill + self.begun + answer

    def padded(self, dots: int) -> Self:
        return self.but(text=f"{self.text}\n{' .' * dots}") if dots else self

    def spaced(self, answer: str) -> str:
        """An answer as it is written after this prompt's prefill."""
        return f" {answer}" if self.prefill[-1:].strip() else answer
