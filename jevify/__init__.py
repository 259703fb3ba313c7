"""Verified answer probabilities from model servers. The names here are the whole public API."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from jevify.api.blocking import Client, probe
    from jevify.api.client import AsyncClient, probe_async
    from jevify.api.jobs import audit, compare, evaluate, explain, label, likelihood, status, tune
    from jevify.api.labeller import Labeller
    from jevify.core.answers import Answer, Response
    from jevify.core.errors import (
        DriftError,
        InputError,
        JevifyError,
        ServerError,
        VerificationError,
    )
    from jevify.core.prompt_files import load_prompt
    from jevify.core.questions import Question
    from jevify.core.tracing import trace
    from jevify.jobs.auditing.result import Audit
    from jevify.jobs.labelling.result import Labelling
    from jevify.jobs.status import Status
    from jevify.jobs.tuning.result import TuningResult
    from jevify.likelihoods.job import Likelihood
    from jevify.runs import Comparison, Evaluation
else:
    _HOMES = (
        "core.errors",
        "core.questions",
        "core.answers",
        "core.prompt_files",
        "core.tracing",
        "api.blocking",
        "api.jobs",
        "api.labeller",
    )

    def __getattr__(name: str) -> object:
        # On use, so that the command line starts quickly.
        if name in __all__:
            for module in _HOMES:
                if found := getattr(import_module(f"jevify.{module}"), name, None):
                    return found
        raise AttributeError(f"module 'jevify' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__


__all__ = [
    "Answer",
    "AsyncClient",
    "Audit",
    "Client",
    "Comparison",
    "DriftError",
    "Evaluation",
    "InputError",
    "JevifyError",
    "Labeller",
    "Labelling",
    "Likelihood",
    "Question",
    "Response",
    "ServerError",
    "Status",
    "TuningResult",
    "VerificationError",
    "audit",
    "compare",
    "evaluate",
    "explain",
    "label",
    "likelihood",
    "load_prompt",
    "probe",
    "probe_async",
    "status",
    "trace",
    "tune",
]
