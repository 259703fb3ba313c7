"""Runs on disk, and everything that is computed from them with no server."""

from jevify.runs.comparison import Comparison, compare
from jevify.runs.folder import RunFolder
from jevify.runs.manifest import Manifest
from jevify.runs.publishing import Evaluation, publish
from jevify.runs.report import write_report
from jevify.runs.results import Result
from jevify.runs.run import Run, load_runs
from jevify.runs.spreadsheet import write_csv
from jevify.runs.summary import Metrics, summarize

__all__ = [
    "Comparison",
    "Evaluation",
    "Manifest",
    "Metrics",
    "Result",
    "Run",
    "RunFolder",
    "compare",
    "load_runs",
    "publish",
    "summarize",
    "write_csv",
    "write_report",
]
