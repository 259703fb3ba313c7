import json
import os
import sys
from importlib.util import find_spec
from typing import Annotated

from typer import Argument

from jevify.cli import options
from jevify.core.errors import InputError, missing_extra


def lm_eval(
    arguments: Annotated[list[str] | None, Argument(metavar="-- ARGUMENTS OF LM-EVAL")] = None,
    recipe: options.Recipe = None,
    url: options.Url = None,
) -> None:
    """Run lm-evaluation-harness on the recipe's model.

    \b
    jevify lm-eval -- --tasks piqa,lambada_openai --limit 100
    """
    from jevify.cli.progress import in_the_foreground
    from jevify.recipe.address import origin_of
    from jevify.recipe.storage import load_recipe

    given = arguments[1:] if arguments and arguments[0] == "run" else arguments or []
    if any(word.partition("=")[0] in ("--model", "-M", "-m") for word in given):
        raise InputError("jevify takes the model from the recipe. Leave out lm-eval's --model.")
    if not find_spec("lm_eval"):
        raise missing_extra("lm-eval", "jevify lm-eval")
    saved = load_recipe(recipe)
    saved.proven()
    # Not as model arguments, which lm-eval splits at commas and the user may give too.
    os.environ |= {
        name: value for name, value in (("JEVIFY_RECIPE", recipe), ("JEVIFY_URL", url)) if value
    }
    if url:
        os.environ["JEVIFY_TRUST"] = origin_of(saved.at(url).endpoint.url)
    from lm_eval.__main__ import cli_evaluate

    import jevify.likelihoods.harness  # noqa: F401

    # lm-eval names its results after this argument. Here it would replace those of a --config.
    if not any(word.partition("=")[0] in ("--config", "-C") for word in given):
        given = ["--model_args", json.dumps({"model": saved.endpoint.model}), *given]
    sys.argv = ["lm-eval", "run", "--model", "jevify", *given]
    with in_the_foreground():
        cli_evaluate()
