"""The markers that models put around their reasoning."""

import re

OPENS = re.compile(r"<think(?:ing)?>|<\|content_thinking\|>|\[THINK\]|<\|channel\|>")
CLOSES = re.compile(r"</think(?:ing)?>|<\|content_text\|>|\[/THINK\]")
_CLOSERS = {
    "<thinking>": "</thinking>",
    "<|content_thinking|>": "<|content_text|>",
    "[THINK]": "[/THINK]",
}


def after(text: str) -> str:
    """What follows the last closing marker."""
    return CLOSES.split(text)[-1]


def is_left_open(text: str) -> bool:
    return bool(OPENS.search(after(text)))


def closer_for(text: str) -> str:
    """The marker that ends the reasoning which `text` has left open."""
    opened = OPENS.findall(after(text))
    return _CLOSERS.get(opened[-1] if opened else "", "</think>")


def without_markers(text: str) -> str:
    return CLOSES.sub("\n", OPENS.sub("", text)).strip()
