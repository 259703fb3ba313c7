import os
import stat
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from jevify.cli import options
from jevify.cli.output import emit_json, warn
from jevify.core.errors import InputError

if TYPE_CHECKING:
    from jevify.core.answers import Response
    from jevify.core.questions import Question, State
    from jevify.session import Outcome


def ask(
    question: Annotated[str | None, Argument(metavar="QUESTION", show_default=False)] = None,
    option: Annotated[
        list[str] | None,
        Option("--option", "-o", metavar="TEXT", help="A choice's option. Repeat."),
    ] = None,
    level: options.Levels = None,
    questions: options.Questions = None,
    prompt: options.Prompt = None,
    values: options.Values = None,
    state: Annotated[str | None, Option(metavar="TEXT", help="What the question is about.")] = None,
    state_file: Annotated[
        str | None, Option(metavar="FILE", help="The same from a file; - is standard input.")
    ] = None,
    encoding: options.Encoding = None,
    image: Annotated[
        list[Path] | None, Option("--image", "-i", metavar="FILE", help="An image. Repeat.")
    ] = None,
    recipe: options.Recipe = None,
    url: options.Url = None,
    rotations: options.Rotations = None,
    pack: options.Pack = False,
    no_tuning: options.NoTuning = False,
    no_check: Annotated[
        bool, Option("--no-check", help="Skip the check of the server, as after probe --check.")
    ] = False,
    explain: Annotated[
        bool, Option("--explain", help="Show the prompt, the row and the request.")
    ] = False,
    json: options.Json = False,
) -> None:
    """Ask a question about a text or a picture.

    With --option it is a choice, with --level a score, and else yes or no. With no
    state and no picture, a piped standard input is the state.

    \b
    jevify ask "What is the dominant colour?" -o red -o blue -i photo.jpg
    jevify ask "Is the customer angry?" --state-file ticket.txt
    jevify ask --questions triage.yaml --state-file ticket.txt --json
    jevify ask --prompt relevance --set query="2+2?" --set document="It is 4."
    """
    import asyncio

    from jevify.cli import answer_view, explain_view
    from jevify.core.questions import State
    from jevify.recipe.storage import load_recipe, other_url
    from jevify.session import Session

    def read_state(is_wanted: bool) -> str | None:
        return _state_text(state, state_file, bool(image), is_wanted, encoding)

    if prompt is None:
        if values:
            raise InputError("--set gives a value to a --prompt. Add one, or use --state.")
        asked, about = _questions(question, option, level, questions), State.of(read_state(True))
    elif question is not None or option or level or questions or pack or (rotations or 1) > 1:
        raise InputError("A --prompt is sent as it is. Give it only --set, --state and --image.")
    else:
        asked, about = _custom_prompt(prompt, options.by_name("--set", values), read_state)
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
            return await session.ask(asked, about, image or (), pack=pack)

    response, outcomes = asyncio.run(run())
    data = response.to_json()
    explanations = (
        [explain_view.explain(one, session.recipe) for one in outcomes] if explain else []
    )
    for key, explanation in zip(asked, explanations, strict=False):
        if json:
            data["answers"][key]["x_explain"] = explanation
        else:
            explain_view.show(explanation)
    if json:
        emit_json(data)
    else:
        answer_view.show_answers(response, with_ids=questions is not None)
    for key, answer in response.answers.items():
        for warning in (one for one in answer.warnings if one not in session.setups.notices):
            warn(f"{key}: {warning}" if questions else warning)


def _questions(
    text: str | None, choices: list[str] | None, levels: list[str] | None, file: Path | None
) -> "dict[str, Question]":
    from jevify.core.questions import Question, is_open_question, read_questions

    if file:
        if text is not None or choices or levels:
            raise InputError("Give either a question or --questions FILE, not both.")
        return read_questions(file, warn)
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
    file: str, values: dict[str, str], read_state: Callable[[bool], str | None]
) -> "tuple[dict[str, Question], State]":
    """The state fills the one name that --set does not."""
    from jevify.core.prompt_files import read_prompt_file
    from jevify.core.questions import State

    question = read_prompt_file(file, warn)
    assert question.prompt
    names = question.prompt.names
    if strays := [name for name in values if name not in names]:
        problem = f"it has no {{{strays[0]}}}. Its names are: {', '.join(names)}"
        raise question.prompt.error("", problem)
    unset = [name for name in names if name not in values]
    state = read_state(len(unset) == 1)
    if state is not None and len(unset) != 1:
        raise question.prompt.error("", f"a state fills one name, and --set leaves {len(unset)}")
    return {"answer": question}, State.of(values if state is None else values | {unset[0]: state})


def _is_piped_in() -> bool:
    """A pipe or a file, however late its text comes, and not a terminal or the null device."""
    with suppress(AttributeError, OSError, ValueError):
        return not stat.S_ISCHR(os.fstat(sys.stdin.fileno()).st_mode)
    return False


def _holds_text() -> bool:
    """Nothing is taken from it: in a shell's `while read` loop, the input is the loop's."""
    with suppress(ImportError, OSError, ValueError):
        import fcntl
        import termios

        return any(fcntl.ioctl(sys.stdin, termios.FIONREAD, bytes(4)))
    return False


def _state_text(
    text: str | None, file: str | None, has_images: bool, is_wanted: bool, encoding: str | None
) -> str | None:
    from jevify.core.files import MAX_TEXT_BYTES, MIB, decode_text, read_text

    if text is not None and file is not None:
        raise InputError("Give --state or --state-file, not both.")
    if text is not None and not text.strip():
        raise InputError("--state is empty. Fill it, or drop it.")
    if_empty = f"The state in --state-file {file} is empty. Fill it, or drop it."
    if file != "-" and _is_piped_in():
        if is_wanted and text is None and file is None and not has_images:
            file = "-"
            if_empty = (
                "Standard input is empty. Fill it or, to ask with no state, add < " + os.devnull
            )
        elif _holds_text():
            warn("Standard input holds text, which is not read. To use it, add --state-file -.")
    if file is None:
        return text
    if file != "-":
        text = read_text(Path(file), warn, encoding)
    elif len(data := sys.stdin.buffer.read(MAX_TEXT_BYTES + 1)) > MAX_TEXT_BYTES:
        raise InputError(f"Standard input is larger than {MAX_TEXT_BYTES // MIB} MiB. Shorten it.")
    else:
        text = decode_text(data, "Standard input", warn, encoding)
    if not (text.strip() or has_images):
        raise InputError(if_empty)
    return text
