"""The report in a real browser. Needs `chromium` on the PATH."""

import html
import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from PIL import Image

from jevify.core.images import load_image
from jevify.runs import RunFolder, load_runs, summarize, write_report
from tests.runs.run_builders import answered, failed, run_of

pytestmark = [
    pytest.mark.live,
    pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on the PATH"),
]

MARKUP = "</script><img src=x><b>bold</b>"


def drive(folder):
    driver = Path(shutil.copy(Path(__file__).with_name("report_driver.html"), folder))
    command = [
        *("chromium", "--headless", "--disable-gpu", "--disable-background-networking"),
        "--no-sandbox",  # Chromium's sandbox does not start as root or in most containers.
        "--allow-file-access-from-files",  # Lets the driver reach into its frame.
        *(f"--user-data-dir={folder / 'profile'}", "--dump-dom", driver.as_uri()),
    ]
    page = subprocess.run(command, capture_output=True, check=True, timeout=120).stdout.decode()
    return json.loads(html.unescape(re.search(r'<pre id="seen">(.*?)</pre>', page).group(1)))


def test_a_reader_can_filter_14000_items(tmp_path):
    with RunFolder.open(tmp_path, run_of([], items=14_002).manifest) as folder:
        for index in range(14_000):
            group = "odd" if index % 2 else "even"
            folder.append(answered(index, question=f"Question number {index}", group=group))
        thumbnail = folder.save_thumbnail(load_image(Image.new("RGB", (40, 30), "red")))
        folder.append(answered("mistake", 1, question=MARKUP, thumbnails=(thumbnail,)))
        folder.append(failed("broken"))
    run = load_runs([tmp_path])
    write_report(run, summarize(run), tmp_path / "report.html")

    seen = drive(tmp_path)

    assert seen["opened"]["ids"][:3] == ["mistake", "broken", "0"]
    assert (seen["question"], seen["imageWidths"]) == (MARKUP, [40])
    assert seen["margin"] == "0px", "the security policy blocked the page's own style"
    assert (len(seen["opened"]["ids"]), len(set(seen["more"]["ids"]))) == (50, 100)
    assert seen["searched"] == {"count": "1 of 14,002 items", "ids": ["13999"]}
    assert seen["nothing"]["ids"] == []
    assert seen["failed"]["ids"] == ["broken"]
    assert seen["right and odd"]["count"] == "7,000 of 14,002 items"
    assert seen["cell"]["ids"] == ["mistake"]
    assert seen["cleared"] == seen["opened"]
