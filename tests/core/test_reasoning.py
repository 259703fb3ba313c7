import pytest

from jevify.core import reasoning


@pytest.mark.parametrize("opener", ["<think>", "<thinking>", "<|content_thinking|>", "[THINK]"])
def test_reasoning_that_is_cut_off_ends_with_the_model_s_own_marker(opener):
    text = f"<think></think>{opener}Let me see"
    closer = reasoning.closer_for(text)
    assert not reasoning.is_left_open(text + closer)
    assert (closer == "</think>") == (opener == "<think>")
