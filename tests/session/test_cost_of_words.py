"""Options of many tokens: the user hears what they cost, once, and what would cost less."""

from pathlib import Path

import pytest

from tests.evaluation.suites import RUN, write_suite

WARNING = "Each question is taking 8 requests or more"
ADVICE = "set prompt.labels: letters"
LONG = [f"the {one} {two} {three}" for one in "ab" for two in "cd" for three in "ef"]


@pytest.mark.parametrize(
    ("labels", "options", "warnings"),
    [("words", LONG, 1), ("letters", LONG, 0), ("words", ["red", "blue", "green"], 0)],
)
def test_eval_warns_only_where_words_are_costly(cli, probed, labels, options, warnings):
    probed("vllm")
    recipe = Path("jevify.yaml")
    recipe.write_text(recipe.read_text().replace("labels: auto", f"labels: {labels}"))
    write_suite(8, options=options)
    ran = cli(*RUN)
    assert ran.code == 0
    assert ran.err.count(WARNING) == ran.err.count(ADVICE) == warnings
