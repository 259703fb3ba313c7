"""An audit as one HTML page that loads nothing else."""

from pathlib import Path

from jevify.core.files import Warn
from jevify.core.writing import write_file
from jevify.jobs.auditing.result import SCALE_MODEL, Audit, DifferingRow
from jevify.runs.report.markup import Markup, card, table, tag
from jevify.runs.report.page import plain_page

PAGE_FILE = "audit.html"


def write_page(audit: Audit, path: Path, warn: Warn) -> None:
    findings = [(cause, *found) for cause, found in audit.findings.items()]
    scale = [
        [tag("strong", cell) if is_ours else cell for cell in (name, f"{kl:.2g}")]
        for name, kl, is_ours in audit.on_the_scale
    ]
    causes = table(("Cause", "Result", "Evidence"), findings, "prose")
    cards = [card("Causes", "Each possible cause is tested separately.", causes, wide=True)]
    if scale:
        caption = f"These were measured on {SCALE_MODEL}. They change a larger model less."
        changes = table(("Change", "KL divergence, in nats per row"), scale)
        cards.append(card("Compared with known changes", caption, changes))
    cards += map(_row_card, audit.worst_rows)
    header = (
        tag("p", "jevify audit", class_="brand"),
        tag("h1", audit.headline),
        tag("p", audit.kl_summary),
    )
    page = plain_page(
        f"{audit.model}: {audit.verdict}",
        tag("header", *header),
        tag("div", *cards, class_="cards"),
    )
    write_file(path, [page.encode(errors="replace")], warn)


def _row_card(row: DifferingRow) -> Markup:
    return card(
        f"A row that differs by {row.kl:.2g} nats",
        f"The probabilities of the next token after {row.context!r}",
        table(("Token", "Reference", "This server"), row.cells()),
    )
