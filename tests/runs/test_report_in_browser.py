"""Every page that jevify writes, in a real browser. Needs `chromium` on the PATH."""

import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest
from PIL import Image

from jevify.core.images import load_image
from jevify.runs import RunFolder, load_runs, summarize, write_report
from tests.labelling.tables import tickets
from tests.runs.run_builders import answered, failed, run_of, saved

pytestmark = pytest.mark.live

MARKUP = "</script><img src=x><b>bold</b>"
UNBROKEN = "https://example.invalid/" + "a_very_long_name_" * 12
PHONE, PAPER, DESK = 360, 700, 1280
# What sticks out of the page or of a box that hides it. On paper, a box that scrolls hides it too.
CUT_OFF = """(onPaper) => [...document.querySelectorAll("html, body *:not(svg *, input, select)")]
  .filter((box) => {
    const how = box.tagName === "HTML" ? "hidden" : getComputedStyle(box).overflowX;
    const isOver = box.scrollWidth > box.clientWidth + 1
      || (box.tagName !== "HTML" && box.scrollHeight > box.clientHeight + 1);
    return isOver && (how === "hidden" || (onPaper && how === "auto"));
  }).map((box) => `${box.tagName}.${box.getAttribute("class")}`)"""
INK_AND_GROUND = "((style) => [style.color, style.colorScheme])(getComputedStyle(document.body))"


@contextmanager
def opened(path):
    """Fails on a script's error, on anything that the page's policy blocks, and on any request."""
    from playwright.sync_api import sync_playwright

    assert shutil.which("chromium"), "chromium is not on the PATH"
    url, faults = Path(path).absolute().as_uri(), []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.on("pageerror", lambda error: faults.append(error.message))
        page.on("console", lambda said: faults.append(said.text))
        page.on("request", lambda sent: sent.url == url or faults.append(sent.url))
        page.goto(url)
        yield page
    assert faults == []


def report_of(results):
    with RunFolder.open(Path("run"), run_of([], items=len(results) + 2).manifest) as folder:
        for result in results:
            folder.append([result])
        thumbnail = folder.save_thumbnail(load_image(Image.new("RGB", (40, 30), "red")))
        folder.append([answered("mistake", 1, question=MARKUP, thumbnails=(thumbnail,))])
        folder.append([failed("broken")])
    run = load_runs([Path("run")])
    write_report(run, summarize(run), Path("report.html"), pytest.fail)
    return "report.html"


def test_a_reader_can_filter_14000_items():
    groups = ("even", "odd")
    results = [
        answered(at, question=f"Question number {at}", group=groups[at % 2]) for at in range(14_000)
    ]
    with opened(report_of(results)) as page:
        ids, count = page.locator("#rows .id").all_text_contents, page.locator("#count").inner_text
        first = ids()
        assert (first[:3], len(first)) == (["mistake", "broken", "0"], 50)
        assert page.locator("#rows td:nth-child(2)").first.text_content() == MARKUP
        assert page.locator("#rows img").evaluate("(image) => image.naturalWidth") == 40
        page.click("#more")
        assert len(set(ids())) == 100
        page.fill("#search", "NUMBER 13999")
        assert (count(), ids()) == ("1 of 14,002 items", ["13999"])
        page.fill("#search", "no such words")
        assert ids() == []
        page.fill("#search", "")
        page.select_option("#outcome", "failed")
        assert ids() == ["broken"]
        page.select_option("#outcome", "right")
        page.select_option("#group", "odd")
        assert count() == "7,000 of 14,002 items"
        page.click('.matrix a[data-gold="1"][data-answer="0"]')
        assert ids() == ["mistake"]
        page.click("#cell")
        assert ids() == first


def write_scored(cli, gold=True):
    classes = [f"{MARKUP} {UNBROKEN}", *(f"class {number}" for number in range(25))]
    rows = [
        f"{at} {MARKUP} {UNBROKEN} {'Long. ' * 99},{classes[at % 26] * gold},{classes[at % 2]}"
        for at in range(52)
    ]
    Path("in.csv").write_text("\n".join(["text,label,kind", *rows]))
    options = () if gold else [word for name in classes[:3] for word in ("-o", name)]
    cli("eval", "in.csv", "--question", MARKUP, "--group", "kind", *options, "--out", "run")
    return "run/report.html"


def write_audit(cli, server):
    Path("texts.txt").write_text("".join(f"{at} {MARKUP} {UNBROKEN[:99]}\n" for at in range(6)))
    cli("audit", "--save", "saved.json.gz", "--texts", "texts.txt").failed(0)
    server.faults = {"other-weights", "changed-template"}
    cli("probe").failed(0)
    cli("audit", "--against", "saved.json.gz", "--out", ".").failed(1)
    return "audit.html"


def write_history(cli):
    for at in range(3):
        rows = ((0.8, 0.2) if n % (at + 2) else (0.2, 0.8) for n in range(20))
        results = [answered(n, 0, row, question=f"{MARKUP} {n}") for n, row in enumerate(rows)]
        saved(Path(f"run{at}"), results, model=MARKUP, tag=f"{at} {UNBROKEN}")
    cli("compare", "run0", "run1", "run2", "--history", "--max-drop", 0, "--out", "history.html")
    return "history.html"


@pytest.mark.parametrize("kind", ["scored", "unscored", "audit", "history"])
def test_nothing_is_cut_off_and_text_stays_text(cli, probed, kind):
    server = probed("openrouter")
    if kind in ("scored", "unscored"):
        path = write_scored(cli, kind == "scored")
    else:
        path = write_audit(cli, server) if kind == "audit" else write_history(cli)
    with opened(path) as page:
        if kind == "scored":
            page.locator("summary").first.click()
            assert MARKUP in page.locator("pre").first.inner_text()
        assert MARKUP in page.inner_text("body")
        assert page.locator("b, img[src=x]").count() == 0
        inks = {}
        for media, width in (("screen", DESK), ("screen", PHONE), ("print", PAPER)):
            for scheme in ("light", "dark"):
                page.emulate_media(media=media, color_scheme=scheme)
                page.set_viewport_size({"width": width, "height": 900})
                assert page.evaluate(CUT_OFF, media == "print") == [], (media, width)
                inks[media, scheme] = page.evaluate(INK_AND_GROUND)
        assert inks["screen", "light"] != inks["screen", "dark"]
        # Paper is white whatever the theme, and pale ink would not show on it.
        assert inks["print", "dark"] == [inks["screen", "light"][0], "light"]


@pytest.mark.parametrize("group", ["day:day", "team"])
def test_the_report_of_a_labelled_table(cli, probed, solid, group):
    probed()
    tickets(
        range(24),
        text=lambda n: f"Ticket {n} {MARKUP} {UNBROKEN}",
        image=lambda _: solid("red"),
        day=lambda n: f"2026-03-{1 + n % 2 * n:02}",
        team=lambda n: (MARKUP, UNBROKEN)[n % 2],
        gold=lambda n: (MARKUP, UNBROKEN)[n % 3 == 0],
    )
    asking = ("--question", f"Which? {MARKUP}", "-o", MARKUP, "-o", UNBROKEN, "--group", group)
    cli("label", "in.csv", "--out", "out.csv", *asking, "--report", "page.html").failed(0)
    with opened("page.html") as page:
        assert page.inner_text("h2") == f"Which? {MARKUP}"
        assert (
            page.eval_on_selector_all("img", "all => all.map(one => one.naturalWidth)") == [160] * 6
        )
        for width in (PHONE, DESK):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate(CUT_OFF, False) == []
            assert page.locator(".bars svg").first.bounding_box()["width"] > 60
