"""Command lines, each run in a copy of `release-2699499/inputs`.

The line that checks a stored case is the one that made it. Do not change a line or an input once
it has been stored: add another.

Among the inputs, `jevify.yaml` is the probe of the fake's `vllm`. `tuned.yaml` is that recipe after
both lines of `TUNE`, and `quick.yaml` after the first with `--prefer-speed`. The two `review*.csv`
were drawn with `--review 3`, and filled in by hand.

Row 101 says "Ticket 101", or has a picture that is 101 pixels wide, and so on.
"""

import base64
import hashlib
import io
import json
import re
import shlex
from pathlib import Path

from PIL import Image

RELEASE = Path(__file__).parent / "release-2699499"
INPUTS = RELEASE / "inputs"

WHICH = "--question 'Which team?'"
TEAM = f"{WHICH} -o billing -o support -o sales"
COLOUR = "--question 'Which colour?' -o red -o blue"
BETTER = "--question 'Which reply is better?'"
PAIR = "--column options=first,second"
VALUES = "--prompt values.yaml --set city=Zürich --set who=Ann"  # It has {who} before {city}.
SHOTS = "--prompt shots.yaml --set who=Ann"
SOLVED = "--examples solved.csv --shots 2"
OVERLAPPING = "--examples overlapping.csv --shots 2"  # The first is row 104.
CLASSES = "--question 'About what?' --examples solved_classes.csv --shots 3 --nearest"

LABEL = {
    "plain": "rows.csv --question 'Is it urgent?'",
    "options": f"rows.csv {TEAM}",
    "descriptions": f"rows.csv {WHICH} --options-file teams.yaml",
    "phrases": f"rows.csv {WHICH} -o 'billing: money matters' -o 'support: what is broken'",
    "levels": "rows.csv --question 'How angry?' --level calm --level cross --level furious",
    "questions": "rows.csv --questions questions.yaml",
    "two-columns": "pairs.csv --question 'Is it kind?' --column state=text,first",
    "prompt": "rows.csv --prompt team.yaml",
    "prompt-text": "rows.csv --prompt text.yaml",
    "prompt-set": f"rows.csv {VALUES}",
    "prompt-examples": f"rows.csv {SHOTS} {SOLVED}",
    "prompt-nearest": f"rows.csv {SHOTS} {SOLVED} --nearest",
    "prompt-pictures": "captioned.csv --prompt looking.yaml",
    "pictures": f"pictures.csv {COLOUR}",
    "pictures-embedded": f"embedded.jsonl {COLOUR}",
    "pictures-captioned": f"captioned.csv {COLOUR}",
    "examples": f"rows.csv {WHICH} {SOLVED}",
    "examples-seed": f"rows.csv {WHICH} {SOLVED} --seed 3",
    "examples-overlap": f"rows.csv {WHICH} {OVERLAPPING}",
    "nearest": f"rows.csv {WHICH} {SOLVED} --nearest",
    "nearest-classes": f"rows.csv {CLASSES}",
    "rotations": f"rows.csv {TEAM} --rotations 3",
    "pair": f"pairs.csv {BETTER} {PAIR}",
    "pair-prompt": f"pairs.csv --prompt judge.yaml {PAIR}",
    "tuned": f"rows.csv {TEAM} -r tuned.yaml",
    "tuned-layout": f"rows.csv {TEAM} -r quick.yaml",
    "tuned-prompt": "rows.csv --prompt team.yaml -r tuned.yaml",
    "review": f"rows.csv {TEAM} --review 2",
    "gold": f"rows.csv {TEAM} --gold review.csv",
    "gold-prompt": f"rows.csv {VALUES} --gold review_prompt.csv",
}
EVAL = {
    "plain": "quiz.jsonl",
    "question": f"suite.csv {WHICH}",
    "yes-no": "yes_no.csv --question 'Is it urgent?'",
    "descriptions": f"suite.csv {WHICH} --options-file teams.yaml",
    "prompt-set": f"suite.csv {VALUES}",
    "prompt-examples": f"suite.csv {SHOTS} {SOLVED}",
    "prompt-examples-by": "subjects.csv --prompt shots_by.yaml --examples solved_subjects.csv",
    "prompt-nearest": f"suite.csv {SHOTS} {SOLVED} --nearest",
    "pictures": f"pictures.csv {COLOUR}",
    "pictures-embedded": f"embedded.jsonl {COLOUR}",
    "examples": f"suite.csv {WHICH} {SOLVED}",
    "examples-seed": f"suite.csv {WHICH} {SOLVED} --seed 3",
    "examples-overlap": f"suite.csv {WHICH} {OVERLAPPING}",
    "examples-descriptions": f"suite.csv {WHICH} --options-file teams.yaml {SOLVED}",
    "examples-quiz": "quiz.jsonl --examples solved_quiz.jsonl --shots 2",
    "nearest": f"suite.csv {WHICH} {SOLVED} --nearest",
    "nearest-classes": f"classes.csv {CLASSES} --options-file classes.yaml",
    "rotations": "quiz.jsonl --rotations 3",
    "pack": "packed.jsonl --pack",
    "cloze": "quiz.jsonl --method cloze",
    "tuned": f"suite.csv {WHICH} -r tuned.yaml",
    "tuned-layout": f"suite.csv {WHICH} -r quick.yaml",
    "tuned-prompt": "suite.csv --prompt team.yaml -r tuned.yaml",
    "shard": "quiz.jsonl --shard 2/2",
    "pair": f"judged.csv {BETTER} {PAIR}",
    "pair-prompt": f"judged.csv --prompt judge.yaml {PAIR}",
}
TUNE = {
    "plain": f"history.csv {WHICH}",
    "prompt": "history.csv --prompt team.yaml",
}
# It stores nothing.
ASK = {
    "plain": "'Is it urgent?' --state 'Ticket 101: 9 € twice.'",
    "options": "'Which team?' -o billing -o 'tech support'",
    "levels": "'How angry?' --level calm --level cross --state 'Ticket 101'",
    "questions": "--questions questions.yaml --state 'Ticket 101'",
    "pack": "--questions questions.yaml --state 'Ticket 101' --pack",
    "rotations": "'Which team?' -o billing -o support -o sales --rotations 3",
    "prompt-set": f"{VALUES} --state 'Ticket 101'",
    "pictures": "'Which colour?' -o red -o blue -i 101.png -i 104.png --state 'Two doors.'",
}
JOBS = {"label": LABEL, "eval": EVAL, "tune": TUNE, "ask": ASK}
OUTS = {"label": "--out out/out.csv", "eval": "--out out", "tune": "--out out", "ask": ""}


def cases_of(*jobs):
    return [f"{job}/{name}" for job in jobs for name in JOBS[job]]


def command(case):
    job, name = case.split("/")
    return shlex.split(f"{job} {JOBS[job][name]} {OUTS[job]} --json")


def sent(server):
    """The distinct requests, each as a line of its path and its body.

    Not those for a label's tokens, which cannot be told from a check's. The ids that they find
    are in the others.
    """
    lines = {
        f"{request.path} {json.dumps(request.body, sort_keys=True, ensure_ascii=False)}"
        for request in server.requests
        if request.method == "POST" and not request.path.endswith("tokenize")
    }
    return sorted({re.sub(r"data:(image/\w+);base64,([\w+/=]+)", _picture, one) for one in lines})


def rows_in(requests):
    """The numbers of the rows whose text or picture is in any of them."""
    found = re.findall(r"Ticket (\d+)|<image/\w+ (10\d) by", "\n".join(requests))
    return {text or picture for text, picture in found}


def _picture(url):
    """By its pixels, since its bytes depend on the library that compressed them."""
    with Image.open(io.BytesIO(base64.b64decode(url[2]))) as image:
        digest = hashlib.sha256(image.tobytes()).hexdigest()[:12]
        return f"<{url[1]} {image.width} by {image.height} {digest}>"
