"""What a job would cost: the results of --dry-run and --trial."""

from json import dumps
from typing import TYPE_CHECKING, Any, NoReturn

from typer import Exit

from jevify.cli.output import emit_json, suggest
from jevify.core.display import counted, printable

if TYPE_CHECKING:
    from jevify import Evaluation, Labelling


def show_dry_run(plan: dict[str, Any], *, json: bool, has_controls: bool = False) -> None:
    if json:
        emit_json(plan)
        return
    items, requests = counted(plan["items"], "item"), counted(plan["requests"], "request")
    job = "With its controls, the job" if has_controls else f"The job has {items}, and"
    print(f"{job} needs at least {requests}. Nothing was sent.")
    for prompt in plan["prompts"]:
        turns = (f"[{turn['role']}]\n{turn['content']}" for turn in prompt.pop("messages", ()))
        text = prompt.pop("text", None) or "\n".join(turns)
        rest = (
            f"[{name}] {dumps(value, ensure_ascii=False)}"
            for name, value in prompt.items()
            if name != "id"
        )
        print(printable("\n".join(["", f"--- Item {prompt['id']}", text, *rest])))
    suggest("run it without --dry-run.")


def show_trial(result: "Evaluation | Labelling", *, json: bool) -> NoReturn:
    trial = result.trial
    assert trial
    if json:
        emit_json(result.to_json())
    elif not trial.rows:
        print("Every row is answered already, so there is nothing to project.")
    else:
        tokens = (
            "" if trial.input_tokens is None else f", {_rounded(trial.input_tokens)} input tokens"
        )
        print(
            f"The whole job, of {counted(trial.rows, 'row')}, will take about "
            f"{_rounded(trial.requests)} requests{tokens} and {_duration(trial.seconds)}.\n"
            f"That is projected from {counted(trial.asked, 'random row')}, whose answers are kept."
        )
    suggest("run it without --trial.")
    raise Exit(trial.exit_code)


def _rounded(count: int) -> str:
    """To two digits, which is all that a sample supports."""
    return f"{round(count, 2 - len(str(count))):,}"


def _duration(seconds: float) -> str:
    for unit, length in (("hour", 3600), ("minute", 60)):
        if seconds >= 2 * length:
            return counted(round(seconds / length), unit)
    return counted(max(1, round(seconds)), "second")
