from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from jevify.cli import options
from jevify.cli.output import emit_json, warn
from jevify.core.errors import InputError

if TYPE_CHECKING:
    from jevify.core.answers import Response
    from jevify.core.questions import Question, State
    from jevify.session import Outcome


def ask(
    question: Annotated[str | None, Argument(metavar="[QUESTION]")] = None,
    option: options.Options = None,
    option_image: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="A picture as a possible answer. Repeat for each."),
    ] = None,
    level: options.Levels = None,
    questions: options.Questions = None,
    prompt: options.Prompt = None,
    values: options.Values = None,
    state: Annotated[
        str | None, Option(metavar="TEXT", help="The text that the question is about.")
    ] = None,
    state_file: Annotated[
        str | None,
        Option(metavar="FILE", help="Read that text from FILE, or - for standard input."),
    ] = None,
    encoding: options.Encoding = None,
    image: Annotated[
        list[Path] | None,
        Option(
            "--image",
            "-i",
            metavar="FILE",
            help="A picture to ask about, or - for standard input. Repeatable.",
        ),
    ] = None,
    test: Annotated[
        bool, Option("--test", help="Print nothing: exit 0 for yes, 1 for no, 5 if unsure.")
    ] = False,
    least: Annotated[
        float | None,
        Option(
            "--min",
            metavar="P",
            help="With --test, an answer with a probability below P is unsure.",
        ),
    ] = None,
    max_error: Annotated[
        float | None,
        Option(
            metavar="X", help="Exit 2 unless the question was tuned for this error rate or less."
        ),
    ] = None,
    recipe: options.Recipe = None,
    url: options.Url = None,
    rotations: options.Rotations = None,
    pack: options.Pack = False,
    no_tuning: options.NoTuning = False,
    no_check: Annotated[
        bool, Option("--no-check", help="Do not check whether the server changed since its probe.")
    ] = False,
    explain: Annotated[
        bool, Option("--explain", help="Show the prompt, the likeliest tokens and the request.")
    ] = False,
    json: options.Json = False,
) -> None:
    """Ask a question about a text or a picture.

    The answer is yes or no, unless you give --option or --level. Without --state or a
    picture, the question is about any piped text.

    \b
    jevify ask "What is the dominant colour?" -o red -o blue -i photo.jpg
    jevify ask "Which is sharper?" --option-image a.jpg --option-image b.jpg
    jevify ask "Is the customer angry?" --state-file ticket.txt
    screenshot | jevify ask "Is there an error dialog?" -i - --test
    jevify ask --questions triage.yaml --state-file ticket.txt --json
    jevify ask --prompt relevance --set query="2+2?" --set document="It is 4."
    """
    import asyncio

    from jevify.cli import answer_view, explain_view, verdict
    from jevify.cli.ask_input import read_pictures, read_state_text
    from jevify.core.questions import State
    from jevify.recipe.storage import load_recipe, other_url
    from jevify.session import Session

    pictures = read_pictures(image or (), state_file)

    def read_state(is_wanted: bool) -> str | None:
        return read_state_text(state, state_file, image or (), is_wanted, encoding)

    choices: list[str | Path] = [*(option_image or ()), *(option or ())]
    if prompt is None:
        if values:
            raise InputError("--set works only with --prompt. Add --prompt, or use --state.")
        asked = _questions(question, choices, level, questions, encoding)
        about = State.of(read_state(not any(one.pictures for one in asked.values())))
    elif question is not None or choices or level or questions or pack or (rotations or 1) > 1:
        raise InputError(
            "--prompt holds the whole question, so it cannot be combined with a question, options, "
            "levels, --pack or --rotations. Fill it in with --set, --state and --image."
        )
    else:
        asked, about = _custom_prompt(
            prompt, options.by_name("--set", values), read_state, encoding
        )
    verdict.check_flags(asked, test, least, max_error)
    session = Session(
        load_recipe(recipe),
        url=other_url(url),
        tuned=not no_tuning,
        rotations=rotations,
        trusts_probe=no_check,
    )
    for notice in session.setups.notices:
        warn(notice)

    async def run() -> "tuple[Response, list[Outcome]]":
        async with session:
            return await session.ask(asked, about, pictures, pack=pack)

    response, outcomes = asyncio.run(run())
    if max_error is not None:
        verdict.require_thresholds(response, max_error)
    explanations = [explain_view.explain(one, session.recipe) for one in outcomes if explain]
    if json:
        emit_json(_with_explanations(response.to_json(), explanations))
    else:
        for explanation in explanations:
            explain_view.show(explanation)
        if not test:
            answer_view.show_answers(response, with_ids=questions is not None)
    _warn_about(response, session.setups.notices, with_ids=questions is not None)
    if test:
        raise Exit(verdict.exit_code(outcomes[0].answer, least))


def _with_explanations(data: dict[str, Any], explanations: list[dict[str, Any]]) -> dict[str, Any]:
    for answer, explanation in zip(data["answers"].values(), explanations, strict=False):
        answer["x_explain"] = explanation
    return data


def _warn_about(response: "Response", said: list[str], *, with_ids: bool) -> None:
    for key, answer in response.answers.items():
        for warning in (one for one in answer.warnings if one not in said):
            warn(f"{key}: {warning}" if with_ids else warning)


def _questions(
    text: str | None,
    choices: list[str | Path],
    levels: list[str] | None,
    file: Path | None,
    encoding: str | None,
) -> "dict[str, Question]":
    from jevify.core.questions import Question, is_open_question, read_questions

    if file:
        if text is not None or choices or levels:
            raise InputError("Give either a question or --questions FILE, not both.")
        return read_questions(file, warn, encoding)
    if text is None or not text.strip():
        raise InputError('Give a question, such as: jevify ask "Is it raining?" --state "..."')
    if choices and levels:
        raise InputError("Give --option for a choice or --level for a score, not both.")
    if choices:
        return {"answer": Question.choice(text, choices)}
    if not levels and is_open_question(text):
        raise InputError(
            "This reads as an open question, and with no options it would be asked as yes or no. "
            'Give each option with -o, or begin a yes/no question with its verb, as in "Is it ...".'
        )
    return {"answer": Question.score(text, levels) if levels else Question.noul(text)}


def _custom_prompt(
    file: str,
    values: dict[str, str],
    read_state: Callable[[bool], str | None],
    encoding: str | None,
) -> "tuple[dict[str, Question], State]":
    """The state fills the one name that --set does not."""
    from jevify.core.picture_values import is_meant_as_a_picture
    from jevify.core.prompt_files import read_prompt_file
    from jevify.core.questions import State

    question = read_prompt_file(file, warn, encoding)
    assert question.prompt
    names = question.prompt.names
    if strays := [name for name in values if name not in names]:
        problem = f"it has no {{{strays[0]}}}. Its names are: {', '.join(names)}"
        raise question.prompt.error("", problem)
    unset = [name for name in names if name not in values]
    state = read_state(len(unset) == 1)
    if state is not None and len(unset) != 1:
        problem = (
            f"the state can fill only one of {', '.join(unset)}. Fill the others with --set"
            if unset
            else "it has no name left for the state to fill. Drop the state, or one --set"
        )
        raise question.prompt.error("", problem)
    pictures = {name: value for name, value in values.items() if is_meant_as_a_picture(value)}
    about = State.of(values if state is None else values | {unset[0]: state})
    return {"answer": question}, about.with_pictures_as_values(pictures)
