"""Files of questions, with or without gold answers, read into items."""

from jevify.suites.items import Item, Suite
from jevify.suites.loading import load_suite
from jevify.suites.selection import select

__all__ = ["Item", "Suite", "load_suite", "select"]
