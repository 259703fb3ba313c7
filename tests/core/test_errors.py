"""An error keeps its cause and its advice apart, wherever it is sent."""

import copy
import pickle

import pytest

from jevify.core.errors import DriftError, EmptyReplyError, InputError, TooLongError

ERRORS = [
    InputError("It is empty."),
    DriftError("A canary moved"),
    EmptyReplyError(is_lost=True),
    TooLongError("413: too long.", "Shorten it.", status=413, words="too long."),
]


def test_the_message_is_made_of_the_parts():
    whole, parted = (
        InputError("It said 'No. Never'. Fix it."),
        InputError("It is empty", "Fill it."),
    )
    assert (whole.cause, whole.advice) == ("It said 'No. Never'. Fix it", "")
    assert str(whole) == "It said 'No. Never'. Fix it."
    assert (parted.cause, str(parted)) == ("It is empty", "It is empty. Fill it.")


@pytest.mark.parametrize("error", ERRORS, ids=lambda error: type(error).__name__)
def test_copies_keep_the_type_and_the_parts(error):
    text = str(error)
    placed = error.within("Row 3:")
    assert (str(placed), str(error)) == (f"Row 3: {text}", text)
    for twin in (placed, copy.deepcopy(placed), pickle.loads(pickle.dumps(placed))):
        assert (type(twin), vars(twin), str(twin)) == (type(error), vars(error), str(placed))
