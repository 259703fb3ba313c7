"""Files of questions, with or without gold answers, read into items."""

from jevify.suites.items import ColumnUse, Item, Suite
from jevify.suites.loading import SuiteSource, load_suite
from jevify.suites.selection import select

__all__ = ["ColumnUse", "Item", "Suite", "SuiteSource", "load_suite", "select"]
