"""Recipes as people type and paste them."""

from pathlib import Path

import pytest

from jevify.recipe.storage import load_recipe

RECIPE = Path("jevify.yaml")


def test_a_recipe_in_a_code_fence_is_probed_inside_it(cli, start):
    RECIPE.write_text(f"```yaml\nendpoint:\n  url: {start('openai').url}\n```\n")
    cli("probe").failed(0)
    assert load_recipe(RECIPE).proven().rung == "reply_logprobs"
    assert RECIPE.read_text().startswith("```yaml\nendpoint:\n")
    assert RECIPE.read_text().endswith("\n```\n")


def test_a_probe_adds_no_line_break_to_a_last_block_of_text(cli, start):
    RECIPE.write_text(
        f"endpoint:\n  url: {start('openai').url}\nprompt:\n  system: |\n    Be brief."
    )
    cli("probe").failed(0)
    assert load_recipe(RECIPE).prompt.system == "Be brief."


@pytest.mark.parametrize(
    ("endpoint", "words"),
    [
        ("{url: 'local:new', model: old}", "model: new"),
        ("{url: local, extra_body: {chat_template_kwargs: no}}", "must be a mapping"),
        ("{url: local, extra_body: {seed: !!bool maybe}}", "'maybe' does not fit its tag"),
        ('{url: local, model: "\\U99999999"}', "names no character"),
        ("{url: local, timeout: soon}", "endpoint.timeout: this must be a number."),
        ("{url: local, retries: 21}", "endpoint.retries: this must be at most 20."),
        ("{url: local, dtype: int8}", "this must be 'float32', 'bfloat16' or 'float16'."),
        ("local", "endpoint: this must be a mapping of keys to values."),
    ],
)
def test_a_wrong_setting_is_explained(cli, endpoint, words):
    RECIPE.write_text(f"endpoint: {endpoint}\n")
    assert cli("probe").failed(2, words)
