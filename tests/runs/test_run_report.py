import base64
import json
import re
from dataclasses import replace

import pytest
from PIL import Image

from jevify.core.images import load_image
from jevify.runs import RunFolder, load_runs, summarize, write_report
from jevify.runs.report import items
from tests.runs.run_builders import MANIFEST, answered, failed, random_results, run_of

CHARTS = ["Reliability", "Accuracy against coverage", "Confusion matrix"]


def page_of(run, tmp_path):
    write_report(run, summarize(run), tmp_path / "report.html", pytest.fail)
    return (tmp_path / "report.html").read_text(encoding="utf-8")


def data_of(page):
    return json.loads(re.search(r'id="data">(.*?)</script>', page, re.DOTALL).group(1))


@pytest.mark.parametrize(
    ("results", "phrases"),
    [
        (random_results(0, 20), CHARTS),
        (random_results(0, classes=77), [*CHARTS, "Commonest confusions"]),
        ([answered(1, logprobs=(-1.0, -2.0), lengths=(1, 9))], ["Accuracy per character"]),
        (
            [answered(1, raw_probabilities=(0.9, 0.1), abstained=False)],
            ["0.100 before tuning", "threshold"],
        ),
        ([answered(1), answered(2, 2, (0.2, 0.3, 0.5), type="score")], ["Mean absolute error"]),
        ([answered(1, None)], ["nothing is scored", "<h2>Confidence", "<h2>Answers"]),
        ([failed(1)], ["<h2>Failures", "<td>503: overloaded"]),
        ([], ["0 items"]),
    ],
    ids=["labels", "77 classes", "cloze", "tuned", "mixed", "unlabelled", "failed", "empty"],
)
def test_every_kind_of_run_has_a_page_that_needs_nothing_else(tmp_path, results, phrases):
    page = page_of(run_of(results), tmp_path)
    assert [phrase for phrase in phrases if phrase not in page] == []
    assert len(data_of(page)["items"]) == len(results)
    assert not re.search(r'https?:|url\(|src="|href="[^#]', page)


def test_the_most_confident_mistakes_come_first(tmp_path):
    results = [
        answered("sure", 0, (0.9, 0.1)),
        answered("unsure", 0, (0.6, 0.4)),
        failed("failed"),
        answered("tie", 0, (0.5, 0.5)),
        answered("slip", 1, (0.6, 0.4)),
        answered("blunder", 1, (0.99, 0.01)),
    ]
    listed = [item["id"] for item in data_of(page_of(run_of(results), tmp_path))["items"]]
    assert listed == ["blunder", "slip", "tie", "failed", "unsure", "sure"]


def test_the_gold_is_listed_however_unlikely(tmp_path):
    run = run_of([answered(1, 6, (0.4, 0.2, 0.1, 0.1, 0.1, 0.1, 0.0))])
    (item,) = data_of(page_of(run, tmp_path))["items"]
    assert ([option[0] for option in item["options"]], item["more"]) == ([0, 1, 2, 6], 3)


def test_a_capped_table_says_so_and_keeps_the_failures(tmp_path, monkeypatch):
    monkeypatch.setattr(items, "MAX_ITEMS", 10)
    results = [*(answered(index, 1) for index in range(30)), failed("x"), answered("y")]
    data = data_of(page_of(run_of(results), tmp_path))
    assert [item["outcome"] for item in data["items"]] == ["wrong"] * 8 + ["failed", "right"]
    assert "10 of 32 items" in data["notes"][0]


def test_users_text_stays_text(tmp_path):
    text = '</script><!--<blink a="$data">'
    fields = {"question": text, "state": text, "options": (text, "b"), "rung": text}
    results = [answered(text, file=text, group=text, **fields), answered(2, **fields)]
    manifest = {"model": text, "method": text, "suite_files": (text,), "suite_digest": text}
    page = page_of(run_of([*results, failed(3, text)], **manifest), tmp_path)
    assert "<blink" not in page
    assert page.count("</script>") == 2
    assert data_of(page)["items"][1]["question"] == text


def test_thumbnails_of_all_shards_are_embedded_within_a_budget(tmp_path, monkeypatch):
    folders = [tmp_path / "red", tmp_path / "blue"]
    for index, path in enumerate(folders, 1):
        with RunFolder.open(path, replace(MANIFEST, shard=(index, 2))) as folder:
            name = folder.save_thumbnail(load_image(Image.new("RGB", (8, 8), path.name)))
            folder.append([answered(index, thumbnails=(name, name, "deleted.jpg"))])
    run = load_runs(folders)
    embedded = data_of(page_of(run, tmp_path))["thumbnails"]
    assert len(embedded) == 2
    assert base64.b64decode(embedded[name]) == run.thumbnail(name).read_bytes()

    monkeypatch.setattr(items, "MAX_THUMBNAIL_BYTES", run.thumbnail(name).stat().st_size + 50)
    data = data_of(page_of(run, tmp_path))
    assert len(data["thumbnails"]) == 1
    assert "no thumbnails" in data["notes"][0]
