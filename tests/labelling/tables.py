import csv
from pathlib import Path

from jevify.fake import ToyModel

URGENT = ("--question", "Is it urgent?")
TEAMS = ("billing", "sales", "support")
QUESTIONS = """\
urgent: {type: noul, instructions: "Is it urgent?"}
team: {type: choice, instructions: "Which team?", criteria: [billing, sales, support]}
mood: {type: score, instructions: "How happy?", criteria: [Cross, Calm, Glad]}
"""


def command(source="in.csv", out="out.csv", *flags):
    return ("label", source, "--out", out, "--json", *(flags or URGENT))


def tickets(numbers, path="in.csv", **columns):
    rows = [
        {"id": n, "text": f"Ticket {n} came"} | {name: make(n) for name, make in columns.items()}
        for n in numbers
    ]
    write_rows(rows, path)
    return rows


def write_rows(rows, path="in.csv"):
    with Path(path).open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def read_rows(path="out.csv"):
    with Path(path).open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def truth(text, question="Is it urgent?", options=("yes", "no"), model=None):
    """The answer and its probability."""
    values = (model or ToyModel()).truth(f"{text}\n\n{question}", options)
    return max(values.items(), key=lambda pair: pair[1])


def prompts(server, word="Ticket"):
    sent = (one.body["messages"] for one in server.requests if "messages" in (one.body or ()))
    return [text for turns in sent if word in (text := str(turns[0]["content"]))]
