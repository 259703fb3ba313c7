"""--help, with the commands grouped by job and the flags by purpose."""

from collections.abc import Mapping
from typing import Any

from typer.core import TyperGroup

COMMANDS = {
    "Start here": "probe ask status",
    "Answer a whole table": "label",
    "Score a model on known answers": "suite eval report compare explain tune",
    "Examine a model": "audit likelihood lm-eval",
    "Run a server": "serve fake",
}
FLAGS = {
    "What to ask": "--question --questions --option --option-image --options-file --level "
    "--prompt --set --template --method --name --state --state-file --image --text --context "
    "--window",
    "What to compare with": "--against --controls --history --save --texts",
    "Reading the files": "--column --ignore --sheet --encoding --skip-bad-rows --group --cluster "
    "--limit --head --per-file --shard",
    "Few-shot examples": "--examples --shots --nearest",
    "Checking the totals": "--review --gold --gold-is-random",
    "Using a second model": "--escalate --agree",
    "Thresholds": "--test --min --fail-under --max-drop --min-agreement --confidence "
    "--max-kl --max-error",
    "The model": "--recipe --url --same-model --model --from --dialect --fault",
    "How to ask": "--mode --rung --allow-estimate --think-tokens --rotations --no-tuning "
    "--prefer-speed --pack --seed --no-check --no-images",
    "Access": "--host --port --api-key-env --allow-no-key --allow-host",
    "Speed and load": "--concurrency --ray --actors --queue --check-every --grace",
    "Output": "--out --report --tag --in-place --store --force --check --dry-run --trial "
    "--explain --trace --json --help",
}

Line = tuple[str, str]


class Commands(TyperGroup):
    """The root command, whose help groups the others by job."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        lines = {name: (name, one.get_short_help_str(200)) for name, one in self.commands.items()}
        _write_groups(formatter, COMMANDS, lines)
        write_flags(self, ctx, formatter, groups={})


def write_flags(command: Any, ctx: Any, formatter: Any, groups: Mapping[str, str] = FLAGS) -> None:
    flags = (one for one in command.get_params(ctx) if one.param_type_name == "option")
    lines = {max(one.opts, key=len): _line(one, ctx) for one in flags}
    _write_groups(formatter, groups, lines)


def _line(option: Any, ctx: Any) -> Line:
    """Typer's own line would end in notation, such as `[default: 5; x>=1]`."""
    names, _ = option.get_help_record(ctx)
    if "--help" in option.opts:
        return names, "Show this help."
    if option.default and not option.is_flag:
        return names, f"{option.help} Default: {option.default}."
    return names, option.help


def _write_groups(formatter: Any, groups: Mapping[str, str], lines: dict[str, Line]) -> None:
    width = max(len(name) for name, _ in lines.values())
    grouped = {
        title: [lines.pop(name) for name in names.split() if name in lines]
        for title, names in groups.items()
    }
    for title, own in (*grouped.items(), ("Options", list(lines.values()))):
        if own:
            with formatter.section(title):
                formatter.write_dl([(name.ljust(width), text) for name, text in own])
