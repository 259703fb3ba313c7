"""Whatever was reported as saved is in the recipe, and the recipe can be read."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pytest
import yaml

import jevify
from jevify import InputError
from jevify.fake import ToyModel
from jevify.recipe.storage import RecipeFile, load_recipe, save_fit
from jevify.recipe.tunings import Bias, Scope, Tuning

RECIPE = Path("jevify.yaml")


def fit(question, **fields):
    scope = Scope(type="choice", question=question)
    return Tuning(applies_to=[scope], identity="h0", canaries={}, **fields)


@pytest.fixture
def slow_saves(monkeypatch):
    """Every writer has read the file before the first has written it, unless they take turns."""
    save = RecipeFile.save
    monkeypatch.setattr(RecipeFile, "save", lambda *given: (time.sleep(0.15), save(*given)))


def side_by_side(*calls):
    with ThreadPoolExecutor(len(calls)) as pool:
        return [pool.submit(call) for call in calls]


@pytest.mark.slow
def test_four_tunes_and_a_probe_at_once(probed, slow_saves):
    probed(model=ToyModel(vision=False, temperature=0.2))
    rows = [{"text": f"Case {n}", "label": "ab"[n % 2] + "x"} for n in range(100)]
    questions = [f"Which, by rule {n}?" for n in range(4)]
    tunes = [lambda q=q: jevify.tune(rows, question=q) for q in questions]
    *tuned, probe = side_by_side(*tunes, jevify.probe)
    assert probe.result() and all(one.result().saved for one in tuned)
    kept = [one.applies_to[0].question for one in load_recipe(RECIPE).tuning.fits]
    assert sorted(kept) == questions
    assert list(Path().iterdir()) == [RECIPE]


def test_four_fits_at_once(probed, slow_saves):
    probed()
    fits = [fit(f"Which, by rule {n}?") for n in range(4)]
    side_by_side(*(partial(save_fit, RECIPE, one, pytest.fail) for one in fits))
    assert len(load_recipe(RECIPE).tuning.fits) == 4


def test_of_two_first_probes_none_is_reported_and_lost(start, slow_saves):
    first, second = (start(model=ToyModel(vision=False)) for _ in range(2))
    done = side_by_side(lambda: jevify.probe(first.url), lambda: jevify.probe(second.url))
    winner, loser = (first, 1) if done[1].exception() else (second, 0)
    with pytest.raises(InputError, match="name another `recipe`"):
        done[loser].result()
    assert load_recipe(RECIPE).endpoint.url == winner.url
    RECIPE.unlink()
    assert all(one.result() for one in side_by_side(*[lambda: jevify.probe(first.url)] * 2))
    assert list(Path().iterdir()) == [RECIPE]


@pytest.mark.slow
def test_a_recipe_grows_only_as_far_as_it_can_be_read(probed, monkeypatch):
    probed()
    RECIPE.write_text(json.dumps(yaml.safe_load(RECIPE.read_text())))
    save_fit(RECIPE, fit("Long" * 2**18), pytest.fail)
    assert len(load_recipe(RECIPE).tuning.fits) == 1
    before = RECIPE.read_bytes()
    monkeypatch.setattr("jevify.recipe.storage.MAX_TEXT_BYTES", len(before) + 10)
    with pytest.raises(InputError, match="left alone"):
        save_fit(RECIPE, fit("Short?"), pytest.fail)
    assert RECIPE.read_bytes() == before


def test_an_emoji_in_an_option_of_a_recipe_in_braces(probed):
    probed()
    RECIPE.write_text(yaml.safe_dump(yaml.safe_load(RECIPE.read_text()), default_flow_style=True))
    saved = fit("Mood 🙂?", bias=[Bias(type="choice", options={"🙂": 1, "sad": -1})])
    save_fit(RECIPE, saved, pytest.fail)
    assert load_recipe(RECIPE).tuning.fits == [saved]
    with pytest.raises(InputError, match="would not read back"):
        save_fit(RECIPE, fit("?", bias=[Bias(type="choice", options={"x" * 2000: 1})]), pytest.fail)
    assert load_recipe(RECIPE).tuning.fits == [saved]
