"""The names that the user docs show keep working. Nothing else is promised, so add only those.

The lists are written out, not read from the docs, so that a name cannot leave both unnoticed.
"""

import inspect
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from pkgutil import resolve_name
from typing import TypedDict, Unpack, get_args, get_origin

import pytest

import jevify
from jevify.fake import FakeServer
from jevify.suites.formats import open_source

FLAGS = {
    "probe": """--prompt -r --recipe --url --model --from --mode --rung --allow-estimate
        --think-tokens --api-key-env --force --check --explain --json""",
    "ask": """--questions -o --option --level --prompt --set --state --state-file -i --image -r
        --recipe --url --rotations --no-tuning --pack --explain --json""",
    "label": """--question --questions -o --option --options-file --level --prompt --set --name
        --column --sheet --examples --shots --nearest --review --gold --escalate --agree -r --recipe
        --url --rotations --no-tuning --seed --concurrency --ray --actors --out --in-place --store
        --dry-run --json""",
    "suite": "--question -o --option --options-file --template --column --ignore --sheet --group",
    "eval": """--question -o --option --options-file --prompt --set --template --method --column
        --ignore --sheet --group --limit --shard --examples --shots --nearest --fail-under -r
        --recipe --url --rotations --no-tuning --pack --seed --concurrency --ray --actors --out
        --dry-run --json""",
    "report": "--out --json",
    "compare": "--max-drop --min-agreement --json",
    "tune": """--question -o --option --options-file --prompt --set --template --column --ignore
        --sheet --limit --max-error -r --recipe --url --think-tokens --prefer-speed --seed
        --concurrency --out --json""",
    "audit": "--against --save --texts --max-kl -r --recipe --url --seed --out --json",
    "likelihood": "--text --context --window -r --recipe --url --json",
    "lm-eval": "-r --recipe --url",
    "serve": """--prompt -r --recipe --url --no-tuning --pack --host --port --api-key-env
        --allow-no-key --allow-host --queue --check-every --grace""",
    "fake": "--dialect --fault --host --port --api-key-env",
}

NAMES = {
    "jevify": """probe probe_async Client AsyncClient evaluate tune compare likelihood label
        Labeller audit load_prompt Question Response Answer Evaluation TuningResult Comparison
        Likelihood Labelling Audit JevifyError InputError ServerError VerificationError
        DriftError""",
    "jevify.suites": "Item Suite load_suite select",
    "jevify.suites.formats": "open_source",
    "jevify.fake": "FakeServer ToyModel TransformersModel",
}

# Arguments before the * are given by position, and those after it by keyword. A _ stands for one
# whose name the docs do not give.
PROBE = "url * recipe model api_key_env mode rung think_tokens start_from allow_estimate force"
CLIENT = "recipe * url tuned rotations check_every"
ARGUMENTS = {
    "jevify:probe": PROBE,
    "jevify:probe_async": PROBE,
    "jevify:Client": CLIENT,
    "jevify:AsyncClient": CLIENT,
    "jevify:Client.ask": "questions state * images pack",
    "jevify:AsyncClient.ask": "questions state * images pack",
    "jevify:Client.ask_many": "questions states * images pack",
    "jevify:AsyncClient.ask_many": "questions states * images pack",
    "jevify:Question.noul": "instructions yes no *",
    "jevify:Question.choice": "instructions options *",
    "jevify:Question.score": "instructions levels *",
    "jevify:load_prompt": "file *",
    "jevify:evaluate": """_ * question options options_file prompt set template method columns
        ignore sheet group limit shard examples shots nearest fail_under recipe url rotations tuned
        pack seed concurrency ray actors out dry_run""",
    "jevify:label": """_ * question questions options options_file levels prompt set name columns
        sheet examples shots nearest review gold escalate agree recipe url rotations tuned seed
        concurrency ray actors out in_place store dry_run""",
    "jevify:tune": """_ * question options options_file prompt set template columns ignore sheet
        limit max_error recipe url think_tokens prefer_speed seed concurrency out""",
    "jevify:compare": "_ _ * max_drop min_agreement",
    "jevify:likelihood": "* text",
    "jevify:audit": "recipe * against save texts max_kl seed out",
    "jevify:Labeller": "* recipe question questions options levels prompt set name columns",
    "jevify.suites:load_suite": """_ * question options options_file columns ignore sheet group
        template""",
    "jevify.suites:select": "_ * limit seed shard",
    "jevify.suites.formats:open_source": "path * sheet",
    "jevify.fake:FakeServer": "dialect * model faults api_key delay host port record",
    "jevify.fake:FakeServer.fail_next": "status times retry_after *",
    "jevify.fake:FakeServer.after": "n action *",
    "jevify.fake:FakeServer.restart": "model * down status",
    "jevify.fake:ToyModel": """* beliefs seed temperature letter_bias thinking lead_in vision
        template label_mass name""",
    "jevify.fake:ToyModel.truth": "text options images *",
    "jevify.fake:TransformersModel": "_ *",
}

ATTRIBUTES = {
    "jevify:Client": "ask ask_many check model close",
    "jevify:AsyncClient": "ask ask_many check model close",
    "jevify:Answer": """probabilities values raw_values choice noul score confidence rung labels
        label_mass error_bound unseen noise abstained flipped warnings""",
    "jevify:Response": "answers model input_tokens output_tokens requests to_json",
    "jevify:Evaluation": """items scored failed unlabelled unfinished missing_shards accuracy
        accuracy_interval accuracy_norm chance majority log_loss unseen_golds brier ece reliability
        mean_absolute_error by_class macro_f1 auroc ndcg ndcg_at_10 mrr ranked_groups ties
        label_mass label_mass_min low_mass_share loose_bounds flip_rate coverage
        error_among_answered nearest raw by_position by_file by_group rungs packed requests
        input_tokens results passed dry_run warnings to_json""",
    "jevify:TuningResult": "saved kept before after tuning requests notes warnings to_json",
    "jevify:Comparison": """paired a b difference interval p_value gained lost agreement changed
        asked_differently cautions largest_shift largest_shift_id missed passed to_json""",
    "jevify:Labelling": """rows empty escalated asked reused failed requests requests_saved shares
        questions model shown files exit_code table warnings to_json""",
    "jevify:Likelihood": "tokens skipped by_token",
    "jevify:Audit": """verdict is_decided causes findings kl kl_interval max_kl rows texts
        covered_mass top_agreement worst_rows requests reference_requests""",
    "jevify.suites:Suite": "items columns omissions digest",
}


def keywords_of(function):
    """A `**inputs: Unpack[Inputs]` takes the keys of `Inputs`. Any other `**` promises nothing."""
    keywords = set()
    for parameter in inspect.signature(function).parameters.values():
        if parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            keywords.add(parameter.name)
        elif parameter.kind is parameter.VAR_KEYWORD:
            hint = parameter.annotation
            if isinstance(hint, str):
                hint = eval(hint, vars(inspect.getmodule(function)))
            if get_origin(hint) is Unpack:
                (inputs,) = get_args(hint)
                keywords |= inputs.__required_keys__ | inputs.__optional_keys__
    return keywords


def missing_arguments(function, documented):
    by_position, by_keyword = (part.split() for part in documented.split("*"))
    positions = [
        parameter.name
        for parameter in inspect.signature(function).parameters.values()
        if parameter.kind <= parameter.POSITIONAL_OR_KEYWORD and parameter.name != "self"
    ]
    missing = {*by_position, *by_keyword} - {"_"} - keywords_of(function)
    for at, name in enumerate(by_position):
        if at >= len(positions) or name not in ("_", positions[at]):
            missing.add(name)
    return missing


def missing_attributes(owner, documented):
    """A class's fields count, though those without a default are only on its instances."""
    fields = {
        name for base in getattr(owner, "__mro__", ()) for name in inspect.get_annotations(base)
    }
    return {name for name in documented.split() if name not in fields and not hasattr(owner, name)}


@pytest.mark.parametrize("command", FLAGS)
def test_flags(cli, command):
    ran = cli(command, "--help")
    assert ran.code == 0, ran.err
    listed = re.findall(r"^  (?:(-\w), )?(--[\w-]+)", ran.out, re.M)
    assert {*FLAGS[command].split(), "-h", "--help"} - set().union(*listed) == set()


@pytest.mark.parametrize("module", NAMES)
def test_names(module):
    assert missing_attributes(resolve_name(module), NAMES[module]) == set()


@pytest.mark.parametrize("name", ARGUMENTS)
def test_arguments(name):
    assert missing_arguments(resolve_name(name), ARGUMENTS[name]) == set()


@pytest.mark.parametrize("name", ATTRIBUTES)
def test_attributes(name):
    assert missing_attributes(resolve_name(name), ATTRIBUTES[name]) == set()


def test_the_tree_of_errors():
    for kind in (jevify.InputError, jevify.ServerError, jevify.VerificationError):
        assert issubclass(kind, jevify.JevifyError)
    assert issubclass(jevify.DriftError, jevify.VerificationError)


def test_an_items_result_and_ranked_runs(probed):
    probed()
    rows = [{"text": "It drips.", "label": "plumber"}, {"text": "A tile fell.", "label": "roofer"}]
    for out in "abc":
        assert jevify.evaluate(rows, question="Who?", out=out).results[0].answer
    assert len(jevify.compare("a", "b", "c").runs) == 3


def test_a_fake_server():
    documented = """dialect model faults api_key delay host port url model_name requests provider
        system_fingerprint headers requests_a_minute minute tokens_computed most_in_flight"""
    with FakeServer() as server:
        assert missing_attributes(server, documented) == set()


def test_a_source():
    Path("notes.csv").write_text("text,label\nIt drips.,plumber\n")
    source = open_source(Path("notes.csv"))
    assert missing_attributes(source, "rows every_row top find_columns saved") == set()
    assert missing_attributes(next(iter(source.rows())), "number values shown") == set()
    saved = "encoding mark newline separator sheet header header_row schema is_gzip"
    assert missing_attributes(source.saved, saved) == set()


def test_the_harness_is_where_the_docs_say():
    assert find_spec("jevify.likelihoods.harness")


@pytest.mark.live
@pytest.mark.nightly
@pytest.mark.skipif(not find_spec("lm_eval"), reason="needs the lm-eval extra")
def test_importing_the_harness_registers_the_model():
    code = """
import inspect, jevify.likelihoods.harness
from lm_eval.api.registry import get_model
arguments = inspect.signature(get_model("jevify")).parameters
assert {"recipe", "max_length", "start_token"} <= set(arguments)
"""
    subprocess.run([sys.executable, "-c", code], check=True)


class Asking(TypedDict):
    question: str


class Inputs(Asking, total=False):
    sheet: str


def test_the_check_of_arguments_can_fail():
    def unpacked(table, *, out=None, **inputs: Unpack[Inputs]): ...

    def open_ended(table, **inputs: object): ...

    class Stage:
        def __init__(self, **inputs: "Unpack[Inputs]"): ...

    assert missing_arguments(unpacked, "table * out question sheet group") == {"group"}
    assert missing_arguments(unpacked, "_ out * inputs") == {"out", "inputs"}
    assert missing_arguments(open_ended, "table * question") == {"question"}
    assert missing_arguments(Stage, "* question sheet group") == {"group"}
