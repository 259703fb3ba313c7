"""The toy model's chat templates, after three real families."""

from dataclasses import dataclass, replace

from jevify.core.errors import InputError
from jevify.fake.model import THINKING_CLOSES, Conversation, Message
from jevify.fake.toy.tokenizer import IMAGE


@dataclass(frozen=True)
class Template:
    """The text around each turn. Derive another with `dataclasses.replace`."""

    system: str
    user: str
    assistant: str
    end: str
    start: str = ""
    # What follows the assistant's header with thinking off, and with it on.
    thinking_off: str = "<think></think>"
    thinking_on: str = ""
    # A line that opens the prompt only while thinking is on.
    effort_line: str = ""
    # A family of reasoning models has a thinking switch whatever the toy's own setting is.
    reasons: bool = False

    def render(self, chat: Conversation, thinking: str) -> str:
        """A conversation as text, for a model that thinks in that way."""
        switchable = thinking == "switchable" or (self.reasons and thinking == "none")
        thinks = thinking == "always" or (switchable and chat.thinking)
        no_thought = self.thinking_off if switchable or self.reasons else ""
        opening = self.start + (self.effort_line if thinks else "")
        text = opening + self.end.join(self._turn(message, no_thought) for message in chat.messages)
        if chat.continue_final:
            return text
        if not chat.generation_prompt:
            return text + self.end
        return text + self.end + self.assistant + (self.thinking_on if thinks else no_thought)

    def changed(self) -> "Template":
        """The same family after an upgrade: a default system line, and a newline after turns."""
        line = f"{self.system}You are a helpful assistant.{self.end}\n"
        return replace(self, start=self.start + line, end=self.end + "\n")

    def _turn(self, message: Message, no_thought: str) -> str:
        text = "".join(part if isinstance(part, str) else IMAGE for part in message.parts)
        if message.role == "assistant":
            has_thought = any(marker in text for marker in THINKING_CLOSES)
            return self.assistant + ("" if has_thought else no_thought) + text
        return (self.system if message.role in ("system", "developer") else self.user) + text


TEMPLATES = {
    "chatml": Template(
        system="<|im_start|>system\n",
        user="<|im_start|>user\n",
        assistant="<|im_start|>assistant\n",
        end="<|im_end|>\n",
    ),
    "glm": Template(
        system="<|system|>",
        user="<|user|>",
        assistant="<|assistant|>",
        end="",
        start="<s>",
        thinking_on="<think>",
        effort_line="<|system|>Reasoning Effort: Max",
        reasons=True,
    ),
    "inkling": Template(
        system="<|message_system|>",
        user="<|message_user|>",
        assistant="<|message_model|>",
        end="<|end_message|>",
        thinking_off="<|content_text|>",
        reasons=True,
    ),
}


def find_template(template: Template | str) -> Template:
    if isinstance(template, Template):
        return template
    if template not in TEMPLATES:
        raise InputError(f"Unknown template {template!r}. Choose from: {', '.join(TEMPLATES)}.")
    return TEMPLATES[template]
