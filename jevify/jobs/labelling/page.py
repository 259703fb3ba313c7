"""`label`'s report: one page for a reader who has never seen jevify."""

import base64
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import date
from functools import partial
from pathlib import Path

from jevify.core.content import Picture
from jevify.core.display import counted, shorten
from jevify.core.errors import InputError
from jevify.core.files import Warn
from jevify.core.images import MAX_IMAGES, load_image
from jevify.core.pdf import with_pdf_pages
from jevify.core.writing import write_file
from jevify.jobs.labelling import charts
from jevify.jobs.labelling.answers import Answers, Failure
from jevify.jobs.labelling.groups import EMPTY
from jevify.jobs.labelling.plan import Plan
from jevify.jobs.labelling.result import Findings, Labelling, Topic
from jevify.runs.report.markup import Markup, table, tag
from jevify.runs.report.page import plain_page
from jevify.runs.thumbnails import THUMBNAIL_EDGE, make_thumbnail
from jevify.suites.layouts.columns import paragraphs_of

_EXAMPLES, _EXAMPLE_CHARACTERS = 3, 280
_MOST_BARS, _MOST_CHARTS, _MOST_PERIODS, _MOST_GROUPS, _MOST_LISTED = 20, 6, 60, 15, 500

_UNCHECKED = " (the model's guess)"
_ABOUT_THE_MODEL = "A language model read each row and answered. It makes mistakes."
_ABOUT_CHECKS = (
    "So a person also answered a random sample of the rows, and that sample corrects the shares in "
    "blue. Each of those shares is an estimate. We are 95% sure that the real value lies in the "
    "range beside it."
)
_ABOUT_EXAMPLES = "These examples show the person's answers, unless they are marked as a guess."
_ABOUT_COUNTS = "Shares in grey are plain counts of the model's answers, with its mistakes in them."


def write_report(
    path: Path, result: Labelling, plan: Plan, answers: Mapping[str, Answers], warn: Warn
) -> None:
    title = _title(plan)
    topics = list(result.topics())
    examples = {topic.id: _example_places(topic, plan, answers) for topic in topics}
    shown = _rows(plan, {at for own in examples.values() for some in own.values() for at in some})
    sections = []
    for topic in topics:
        checked = _checked_places(topic, plan)
        rows = {
            name: [tag("li", *shown[at], "" if at in checked else _UNCHECKED) for at in some]
            for name, some in examples[topic.id].items()
        }
        sections.append(_section(topic, _wording(topic, plan), result, plan, rows))
    header = tag("header", tag("h1", title), tag("p", _tally(result), class_="caption"))
    body = tag("main", tag("p", _how_to_read(result), class_="lead"), *sections)
    footer = tag("footer", f"Made with jevify on {date.today().isoformat()}.")
    write_file(path, [plain_page(title, header, body, footer).encode(errors="replace")], warn)


def _title(plan: Plan) -> str:
    names = [path.name for path in plan.table.paths]
    return f"{len(names):,} files" if len(names) > 3 else ", ".join(names) or "Labelled rows"


def _tally(result: Labelling) -> str:
    text = f"{counted(result.rows, 'row')}, read by the model {result.model}."
    fewest = min(one.answered for one in result.questions.values())
    if unanswered := result.rows - fewest:
        text += f" {unanswered:,} of them were empty, were left out or got no answer."
    return text


def _how_to_read(result: Labelling) -> str:
    groups = (one for group in result.by_group.values() for one in group.questions.values())
    kinds = {one.shares_of for one in result.questions.values()} | {one.shares_of for one in groups}
    if any(one.covered for one in result.questions.values()):
        kinds.add("truth")
    about = {"truth": _ABOUT_CHECKS, "model": _ABOUT_COUNTS}
    return " ".join([_ABOUT_THE_MODEL, *(text for kind, text in about.items() if kind in kinds)])


def _wording(topic: Topic, plan: Plan) -> str:
    if topic.is_tagged:
        return topic.id
    question = plan.questions[topic.id]
    return topic.id if question.prompt else shorten(question.text, 200)


def _section(
    topic: Topic, wording: str, result: Labelling, plan: Plan, examples: Mapping[str, list[Markup]]
) -> Markup:
    shares, findings = result.shares[topic.id], [result.questions[id] for id in topic.questions]
    parts = [tag("h2", wording)]
    if topic.is_tagged:
        example = plan.questions[topic.questions[0]].text
        about = (
            f"Each tag was a separate question, as in “{example}” "
            "A row may have several tags, or none."
        )
        parts.append(tag("p", about, class_="caption"))
    if not any(one.interval for one in shares.values()):
        parts.append(tag("p", "The model's own count, mistakes included.", class_="caption"))
    parts.append(charts.bars({name: shares[name] for name in topic.largest(shares, _MOST_BARS)}))
    if len(shares) > _MOST_BARS:
        parts.append(
            tag("p", f"These are the largest {_MOST_BARS} of {len(shares)}.", class_="caption")
        )
    parts.append(tag("p", " ".join(_about_the_checks(findings)), class_="note"))
    if covered := result.covered(topic):
        parts.append(tag("h3", f"True shares of the {covered.rows:,} older rows"))
        names = topic.largest(covered.shares, _MOST_BARS)
        parts.append(charts.bars({name: covered.shares[name] for name in names}))
    if plan.grouping:
        parts += [tag("h3", f"By {plan.grouping}"), *_groups(topic, result, plan)]
    lists = (
        tag("div", tag("h4", shorten(name, 60)), tag("ul", *rows))
        for name, rows in examples.items()
        if rows
    )
    parts.append(tag("h3", "Examples of each answer"))
    if any(one.gold_rows for one in findings):
        parts.append(tag("p", _ABOUT_EXAMPLES, class_="caption"))
    parts.append(tag("div", *lists, class_="multiples"))
    return tag("section", *parts, class_="card question")


def _about_the_checks(all_findings: Sequence[Findings]) -> Iterator[str]:
    """Of one question, or of each tag's."""
    if not any(one.gold_rows for one in all_findings):
        yield "Nobody has checked these answers, so it is not known how often the model is right."
        return
    if not (judged := [one for one in all_findings if one.accuracy is not None]):
        yield "The rows with a known answer do not show how often the model is right."
        return
    rows = sum(one.accuracy_rows for one in judged)
    agreed = sum((one.accuracy or 0) * one.accuracy_rows for one in judged) / rows
    checked = counted(rows, "checked answer" if all_findings[1:] else "checked row")
    yield f"The model agreed with the person on {charts.percent(agreed)} of {checked}."
    if all(one.is_no_better_than_one_answer for one in judged):
        yield (
            "That is no better than giving every row the same answer, so do not rely on the "
            "model's answer for any one row."
        )
        if all(one.shares_of == "truth" for one in judged):
            yield "The shares still hold, because they rest on the person's answers."
    if skipped := max(one.skipped for one in judged):
        yield (
            f"The person skipped {counted(skipped, 'row')}, on which the model may do worse. Each "
            "range allows for whatever their answers are."
        )
    if any(one.covered for one in judged):
        yield "Newer rows have not been checked yet, so only the older ones have corrected shares."
    elif any(one.shares_of == "model" for one in judged):
        yield "The checked rows are too few, or not random, so they cannot correct the shares."


def _groups(topic: Topic, result: Labelling, plan: Plan) -> Iterator[Markup]:
    groups, is_over_time = result.by_group, plan.grouping and plan.grouping.period
    if is_over_time:
        drawn = [name for name in groups if name != EMPTY][-_MOST_PERIODS:]
    else:
        drawn = sorted(groups, key=lambda name: -groups[name].rows)[:_MOST_GROUPS]
    options = topic.worth_showing(result.shares[topic.id], _MOST_CHARTS)
    series = {one: {name: groups[name].shares[topic.id][one] for name in drawn} for one in options}
    top = charts.scale_for(share for own in series.values() for share in own.values())
    chart = partial(charts.over_time, top=top) if is_over_time else charts.bars
    multiples = (
        tag("div", tag("h4", f"Share of “{shorten(option, 60)}”"), chart(own))
        for option, own in series.items()
        if own
    )
    yield tag("div", *multiples, class_="multiples" if is_over_time else "multiples of-bars")
    notes = []
    if len(drawn) < len(groups):
        notes.append(f"The charts show {len(drawn)} of the {len(groups):,} groups.")
    if drawn and plan.grouping and plan.grouping.period == "week":
        monday = date.fromisoformat(drawn[-1])
        notes.append(f"{drawn[-1]} is the week that starts on {monday.day} {monday:%B %Y}.")
    if any(share.interval for own in series.values() for share in own.values()):
        notes.append("Where two ranges overlap, the difference between them may be chance.")
    if unchecked := result.groups_with_too_few_checks(topic):
        names = ", ".join(unchecked[:6]) + (" and others" if unchecked[6:] else "")
        notes.append(f"Grey is the model's own count, where there are too few checks: {names}.")
    yield tag("p", " ".join(notes), class_="caption")
    lines = (
        [
            shorten(name, 60),
            f"{group.rows:,}",
            f"{group.checked(topic):,}",
            *(charts.in_words(group.shares[topic.id][option]) for option in options),
        ]
        for name, group in list(groups.items())[-_MOST_LISTED:]
    )
    headers = ["", "Rows", "Checked", *(shorten(option, 40) for option in options)]
    numbers = table(headers, lines)
    is_long = len(groups) > _MOST_GROUPS
    yield tag("details", tag("summary", "The numbers"), numbers) if is_long else numbers


def _example_places(
    topic: Topic, plan: Plan, answers: Mapping[str, Answers]
) -> dict[str, list[int]]:
    """For each answer, random rows that have it. Those that a person has checked come first."""
    scan = plan.scan
    if topic.is_tagged:
        wanted = {tag: (id, 0) for tag, id in plan.settings.tags[topic.id].items()}
    else:
        wanted = {name: (topic.id, at) for at, name in enumerate(plan.options[topic.id])}
    found: dict[str, list[int]] = {name: [] for name in wanted}
    missing = {own: name for name, own in wanted.items()}
    # A row's subject is a hash of its text, so this order is random and has no text twice.
    places = [at for _, at in sorted({scan.subjects[at]: at for at in scan.askable}.items())]
    checked = _checked_places(topic, plan)
    for place in sorted(places, key=lambda at: at not in checked):
        for id in topic.questions:
            gold = scan.golds.get(id, {}).get(place)
            said = answers[id].top(place) if gold is None else [gold]
            if len(said) == 1 and (name := missing.get((id, said[0]))) is not None:
                found[name].append(place)
                if len(found[name]) == _EXAMPLES:
                    del missing[id, said[0]]
        if not missing:
            break
    return found


def _checked_places(topic: Topic, plan: Plan) -> set[int]:
    return {at for id in topic.questions for at in plan.scan.golds.get(id, ())}


def _rows(plan: Plan, places: set[int]) -> dict[int, list[str]]:
    columns, shown = [one for one in plan.roles.shown if one not in plan.roles.images], {}
    for place, (source, row) in enumerate(plan.table.rows()):
        if place in places:
            items = plan.reader.items(source, row, place) if plan.roles.images else []
            pictures = [] if not items or isinstance(items, Failure) else items[0].pictures[:1]
            text = shorten(paragraphs_of(row.shown, columns), _EXAMPLE_CHARACTERS)
            shown[place] = [*map(_thumbnail, pictures), text]
    return shown


def _thumbnail(picture: Picture) -> Markup:
    with suppress(InputError):
        image = load_image(with_pdf_pages([picture], MAX_IMAGES)[0])
        data = base64.b64encode(make_thumbnail(image.pixels(THUMBNAIL_EDGE))[1]).decode()
        return Markup(f'<img alt="The picture of this row" src="data:image/jpeg;base64,{data}">')
    return Markup()
