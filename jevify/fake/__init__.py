"""A deterministic model server that knows its own true probabilities. See docs/fake.md."""

from jevify.fake.dialects import DIALECTS
from jevify.fake.faults import FAULTS
from jevify.fake.server import FakeServer, Recorded
from jevify.fake.toy.model import ToyModel
from jevify.fake.toy.templates import TEMPLATES, Template
from jevify.fake.transformers_model import TransformersModel

__all__ = [
    "DIALECTS",
    "FAULTS",
    "TEMPLATES",
    "FakeServer",
    "Recorded",
    "Template",
    "ToyModel",
    "TransformersModel",
]
