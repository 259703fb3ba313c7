"""The markers that models put around their reasoning."""

import re

OPENS = re.compile(r"<think(?:ing)?>|<\|content_thinking\|>|\[THINK\]|<\|channel\|>")
CLOSES = re.compile(r"</think(?:ing)?>|<\|content_text\|>|\[/THINK\]")


def after(text: str) -> str:
    """What follows the last closing marker."""
    return CLOSES.split(text)[-1]


def is_left_open(text: str) -> bool:
    return bool(OPENS.search(after(text)))


def without_markers(text: str) -> str:
    return CLOSES.sub("\n", OPENS.sub("", text)).strip()
