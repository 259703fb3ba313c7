"""`report.html`: a run in one file that works offline."""

from jevify.runs.report.page import write_report

__all__ = ["write_report"]
