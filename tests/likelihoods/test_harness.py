import json
import os
import re
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest

import jevify
from jevify.core import blocking
from jevify.fake import ToyModel

pytest.importorskip("lm_eval")
pytestmark = [pytest.mark.slow, pytest.mark.nightly]


def ask(kind, requests, hook=None, **arguments):
    from lm_eval.api.instance import Instance

    from jevify.likelihoods.harness import HarnessModel

    model = HarnessModel(**arguments)
    model.set_cache_hook(hook or Mock())
    try:
        return getattr(model, kind)([Instance(kind, {}, one, 0) for one in requests])
    finally:
        blocking.wait(model._session.close())


def test_it_fails_where_the_likeliest_token_is_not_known(probed):
    probed("tensorfold")
    assert ask("loglikelihood", [("The cat is", " a")])[0][1] is False
    recipe = Path("jevify.yaml")
    recipe.write_text(re.sub(r"top_k: \d+", "top_k: 0", recipe.read_text()))
    with pytest.raises(jevify.VerificationError, match="which token was likeliest"):
        ask("loglikelihood", [("The cat is", " a")])


def test_what_was_verified_before_a_failure_is_cached_and_nothing_else(probed):
    server, hook = probed("vllm"), Mock()
    good = [(f"Cat {number} is", " red") for number in range(150)]
    with pytest.raises(jevify.JevifyError):
        ask("loglikelihood", [*good, ("one two " * 40_000, " three")], hook)
    cached = {call.args[1]: call.args[2] for call in hook.add_partial.call_args_list}
    assert len(cached) > 130
    assert list(cached.values()) == ask("loglikelihood", list(cached))

    server.after(10, lambda: setattr(server, "model", ToyModel(seed=4)))
    with pytest.raises(jevify.DriftError):
        ask("loglikelihood", good[:20], hook := Mock())
    assert not hook.add_partial.called


def test_settings_that_change_nothing_are_taken_and_others_refused(probed):
    server = probed("vllm")
    for idle in ({"top_p": 1.0, "num_beams": 1}, {"top_p": 0.9, "do_sample": False}):
        ask("generate_until", [("The dog is", {"max_tokens": 3, **idle})])
        body = next(r.body for r in server.requests if r.body.get("prompt") == "The dog is")
        assert (body["max_tokens"], body["temperature"]) == (3, 0)
    with pytest.raises(jevify.InputError, match="num_beams to 4"):
        ask("generate_until", [("The dog is", {"num_beams": 4})])
    with pytest.raises(jevify.InputError, match="no model argument 'dtype'"):
        ask("generate_until", [], dtype="float16")
    with pytest.raises(jevify.InputError, match="The recipe's model is toy"):
        ask("generate_until", [], model="other")


def test_the_results_have_the_models_name(probed):
    probed("vllm")
    Path("rows.jsonl").write_text('{"q": "The sky is", "a": " blue"}')
    task = {"task": "sky", "dataset_path": "json", "test_split": "test"}
    task |= {"dataset_kwargs": {"data_files": {"test": "rows.jsonl"}}, "doc_to_target": "{{a}}"}
    task |= {"output_type": "loglikelihood", "doc_to_text": "{{q}}"}
    Path("tasks").mkdir()
    Path("tasks/sky.yaml").write_text(json.dumps(task))
    flags = "--tasks sky --include_path tasks --output_path out --trust_remote_code --use_cache c"
    ran = subprocess.run(
        [sys.executable, "-m", "jevify", "lm-eval", "--", *flags.split(), "-a", "max_length=9"],
        env=os.environ | {"HF_HUB_OFFLINE": "1", "HF_DATASETS_CACHE": "datasets"},
        capture_output=True,
        text=True,
    )
    assert ran.returncode == 0, ran.stderr[-3000:]
    (results,) = Path("out/toy").glob("results*")
    assert json.loads(results.read_text())["model_name"] == "toy"
