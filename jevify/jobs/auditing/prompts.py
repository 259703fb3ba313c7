"""What an audit reads. A saved file holds the experiments' rows: never reword their prompts."""

from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING

from jevify.core.images import load_image
from jevify.core.prompt import Message, Prompt

if TYPE_CHECKING:
    import PIL.Image

# Each breaks off, since for some servers the last row is the only one.
TEXTS = (
    # Prose
    "The ferry was late again, so the baker left his crates on the quay and went",
    "Most of the heat in an old house escapes through the roof, which is why the first",
    "She had read the letter twice before she noticed that the signature was",
    "When a river slows down, it drops the heaviest stones first and carries the",
    "The committee met on Tuesday and agreed, after some argument, to postpone the",
    "A fever is not an illness in itself. It is the way in which the body",
    "Prices rose faster than wages for the third year, and many families had to",
    "To keep basil alive through the winter, put it by a window and water it only",
    "The tenant shall return the keys within seven days, failing which the landlord may",
    "By the time the rain stopped, the home side had scored twice and the",
    "Light from the nearest star takes about four years to reach us, which means that",
    "I ordered the blue one and got green. Support never answered, so I",
    "The empire's roads outlasted the empire, and for centuries merchants still",
    "A cello is tuned an octave below the viola, and its lowest string is",
    "If every raven is black, it does not follow that everything black is",
    "honestly the second season dragged a bit but the ending kinda",
    # Code
    "def median(values):\n    values = sorted(values)\n    middle = len(values) //",
    "SELECT customer, SUM(total) FROM orders WHERE paid = true GROUP BY",
    "for (int i = 0; i < count; i++) {\n\tif (items[i] ==",
    "const reply = await fetch(url);\nif (!reply.ok) throw new",
    "fn main() {\n    let args: Vec<String> = std::env::args().collect();\n    let",
    "#!/bin/sh\nset -eu\nfor file in *.log; do\n  gzip",
    '{"name": "kettle", "price": 24.5, "in_stock": true, "tags":',
    '<nav class="menu">\n  <a href="/about">About us</a>\n  <a',
    "services:\n  web:\n    image: nginx\n    ports:\n      -",
    'Traceback (most recent call last):\n  File "main.py", line 12, in',
    # Numbers
    "17 + 26 = 43, 43 + 26 = 69, 69 + 26 =",
    "The primes below fifty are 2, 3, 5, 7, 11, 13,",
    "Invoice 4471: 3 chairs at $45.00 each, with 20% tax, come to",
    "A train covers 180 km in 1.5 hours, so its mean speed is",
    "date,low,high\n2024-03-01,2.5,11.0\n2024-03-02,",
    "If f(x) = 3x^2 - 2x + 1, then its derivative is",
    # Other languages
    "Der Zug nach Hamburg fällt heute aus, weil auf der Strecke ein",
    "Le marché ouvre à sept heures, mais les meilleurs fromages sont",
    "Mi abuela siempre decía que la sopa sabe mejor cuando",
    "La biblioteca resta chiusa il lunedì, quindi possiamo vederci",
    "Ontem choveu tanto que as ruas do centro ficaram",
    "Het museum is in de winter alleen op zondag",
    "Поезд опоздал, и мы",
    "今天下雨，所以我们决定",
    "駅の近くに新しい店が",
    # Chat turns
    "User: My bike chain keeps slipping. What should I check?\nAssistant: First,",
    "User: Give me a name for a grey cat.\nAssistant: How about",
    "Q: Why is the sea salty?\nA: Rivers wash",
    "User: Is 91 a prime number?\nAssistant: No, because",
    "Customer: I was charged twice.\nAgent: I am sorry about that. Could you",
    "User: Translate 'good night' into Italian.\nAssistant: That would be",
    "Anna: Are we still on for Friday?\nBen: Yes, but I might be",
)

_SYSTEM = "You help at a library."
CONVERSATIONS = (
    Prompt("Where can I find a book on bees?"),
    Prompt("Where can I find a book on bees?", system=_SYSTEM),
    Prompt(
        "Where can I find a book on bees?", system=f"{_SYSTEM} Always answer in one short line."
    ),
    Prompt(
        "And on wasps?",
        earlier_turns=(Message("user", "Any books on bees?"), Message("assistant", "Yes.")),
    ),
    Prompt("Name a colour, a number and a day of the week, in that order, with commas between."),
)
SHORT_SYSTEM, LONG_SYSTEM = 1, 2

# About 700 and 2,300 tokens, which is past a context of 2,048. Each has three endings.
_DAYS = (40, 130)
ENDINGS = 3


@cache
def long_texts() -> list[str]:
    goods = ("bread", "milk", "tea", "soap", "rice", "salt", "eggs")
    lines = [
        f"On day {day} the shop opened at {6 + day % 4} and sold some {goods[day * day % 7]}."
        for day in range(1, max(_DAYS) + 1)
    ]
    endings = ("On the first day it sold", "What it sold most often was", "The next day it")
    return [" ".join([*lines[:days], ending]) for days in _DAYS for ending in endings]


def of_kind(kind: str) -> Sequence[Prompt]:
    if kind == "conversation":
        return CONVERSATIONS
    if kind == "long message":
        return list(map(Prompt, long_texts()))
    asked = Prompt("Describe this picture.")
    return asked, asked.with_images(load_image(_picture()))


def _picture() -> "PIL.Image.Image":
    """Large enough that a server which scales images down gives it fewer tokens."""
    import PIL.Image
    import PIL.ImageDraw

    picture = PIL.Image.new("RGB", (768, 512), "white")
    draw = PIL.ImageDraw.Draw(picture)
    draw.rectangle((60, 80, 330, 430), "red")
    for x in range(420, 720, 12):
        draw.rectangle((x, 80, x + 5, 430), "blue")
    return picture
