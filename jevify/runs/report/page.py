"""The report's page, put together from its parts."""

import base64
import hashlib
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path
from string import Template

from jevify.core.display import shorten
from jevify.core.files import Warn
from jevify.core.writing import write_file
from jevify.runs import phrases
from jevify.runs.report import breakdowns, charts
from jevify.runs.report.confusion import confusion_card
from jevify.runs.report.items import items_json
from jevify.runs.report.markup import Markup, join, tag
from jevify.runs.run import Run
from jevify.runs.summary import Metrics

_MAX_FILES_NAMED = 3


def write_report(run: Run, metrics: Metrics, path: Path, warn: Warn) -> None:
    write_file(path, (piece.encode(errors="replace") for piece in _pieces(run, metrics)), warn)


def plain_page(title: str, *body: Markup) -> str:
    """A page in the report's style, with no script."""
    style = _asset("page.css")
    policy = f"default-src 'none'; base-uri 'none'; img-src data:; style-src '{_hash(style)}'"
    head = (
        '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">'
        f"{tag('title', f'{title} · jevify')}<style>{style}</style>"
    )
    return f'<!doctype html>\n<html lang="en"><head>{head}</head>{tag("body", *body)}</html>\n'


def _pieces(run: Run, metrics: Metrics) -> Iterator[str]:
    style, script = _asset("page.css"), _asset("items.js")
    manifest = run.manifest
    parts = {
        "style": style,
        "script": script,
        "style_hash": _hash(style),
        "script_hash": _hash(script),
        "model": join([metrics.model]),
        "suite": join([_suite_name(manifest.suite_files)]),
        "tally": join(
            [" · ".join(filter(None, [phrases.tally(metrics), manifest.tag, manifest.day]))]
        ),
        "low_mass": join([phrases.low_mass_warning(metrics)]),
        "verdict": join([metrics.gate.conclusion if metrics.gate else ""]),
        "cautions": join(tag("li", caution) for caution in phrases.cautions(metrics)),
        "headline": join(map(_tile, phrases.headline(metrics))),
        "cards": join(_cards(run, metrics)),
        "digest": join([manifest.suite_digest]),
        "prompt_version": manifest.prompt_version,
    }
    before, after = _asset("page.html").split("$data")
    yield Template(before).substitute(parts)
    yield from items_json(run)
    yield Template(after).substitute(parts)


def _cards(run: Run, metrics: Metrics) -> Iterator[Markup]:
    if metrics.controls:
        yield breakdowns.controls_card(metrics.controls)
    if metrics.reliability:
        yield charts.reliability_card(run, metrics)
    if metrics.accuracy is not None:
        yield charts.coverage_card(run, metrics)
        yield confusion_card(run, metrics)
    elif metrics.unlabelled:
        yield charts.confidence_card(run)
        yield breakdowns.answers_card(run)
    yield breakdowns.details_card(metrics)
    if metrics.by_class:
        yield breakdowns.classes_card(metrics)
    elif metrics.by_position:
        yield breakdowns.positions_card(metrics)
    kinds = {
        "question": metrics.question_slices,
        "file": metrics.by_file,
        "group": metrics.by_group,
    }
    for kind, slices in kinds.items():
        if len(slices) > 1:
            yield breakdowns.slices_card(kind, slices)
    if metrics.failed:
        yield breakdowns.failures_card(run)


def _tile(stat: phrases.Stat) -> Markup:
    return tag("div", tag("dt", stat.label), tag("dd", stat.value), tag("dd", stat.remark))


def _suite_name(paths: tuple[str, ...]) -> str:
    if len(paths) > _MAX_FILES_NAMED:
        return f"{len(paths):,} files"
    return ", ".join(shorten(Path(path).name, 80) for path in paths)


def _asset(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


def _hash(source: str) -> str:
    """How the page's security policy names the one script and the one style that may apply."""
    return "sha256-" + base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()
