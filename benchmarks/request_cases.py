"""How many requests a question takes, and whether its answer stays within the stated bound."""

import csv
import json
import random
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from math import exp
from pathlib import Path
from statistics import fmean

from harness import free_port, run, serving
from server_cases import http

import jevify
from jevify import Answer, Question
from jevify.core.questions import State
from jevify.fake import FakeServer, ToyModel
from jevify.prompting import wording
from jevify.prompting.labels import choose_labels

ABOUT = "What is this message about?"
# The order of the reads was not chosen on these.
EIGHT_WORDS = (
    "balance deposit withdrawal salary loan interest savings insurance",
    "urgent routine angry confused grateful worried curious neutral",
    "verification activation delivery replacement limits rewards dispute passcode",
    "onboarding billing shipping outage login privacy pricing feedback",
    "contactless virtual disposable physical expired stolen swallowed frozen",
)
RARE_WORDS = (
    "arrival lost exchange topup refund declined pin transfer",
    "billing repairs lettings",
)
YES_OR_NO = (
    "Is the customer upset?",
    "Does this message ask for a refund?",
    "Is this about a transfer?",
    "Does this need a reply today?",
)
COMMON = {
    "letters": Question.choice(ABOUT, ["a card", "a cash machine", "a transfer", "a fee"]),
    "common words": Question.choice("What is its tone?", ["positive", "negative", "neutral"]),
}
MESSAGES = 8


def word_requests(options: Namespace) -> None:
    run("llama-quantize", options.models / "smollm2-360m-f32.gguf", "Q8_0.gguf", "Q8_0")
    with _llama_server("Q8_0.gguf") as url:
        cases = {
            words: [Question.choice(ABOUT, words.split())] for words in EIGHT_WORDS + RARE_WORDS
        }
        cases |= {name: [question] for name, question in COMMON.items()}
        _count_requests("SmolLM2-360M Q8_0", url, cases, _messages(options, MESSAGES))


def yes_no_requests(options: Namespace) -> None:
    with _llama_server(options.models / "smollm2-f32.gguf") as url:
        cases = {"yes or no": list(map(Question.noul, YES_OR_NO))}
        _count_requests("SmolLM2-135M", url, cases, _messages(options, 25))


def _count_requests(
    model: str, url: str, cases: dict[str, list[Question]], messages: list[str]
) -> None:
    prefill = jevify.probe(url, force=True)["prefill"]
    with jevify.Client(check=False) as client:

        def ours(question: Question, message: str) -> tuple[int, float]:
            response = client.ask(question, message)
            return response.requests, response["answer"].error_bound

        askers = {"a plain loop": partial(_plain_loop, url, prefill), "jevify": ours}
        for name, questions in cases.items():
            found = [
                [ask(q, text) for ask in askers.values()] for text in messages for q in questions
            ]
            print(f"\n{model}, prefill {prefill!r}, {len(found)} questions: {name}")
            for asker, own in zip(askers, zip(*found, strict=True), strict=True):
                requests, errors = zip(*own, strict=True)
                print(
                    f"  {asker:16}{fmean(requests):.2f} requests, bound at most {max(errors):.4f}"
                )


def _plain_loop(url: str, prefill: str, question: Question, message: str) -> tuple[int, float]:
    """Lists of 1,000, and a read after the heaviest beginning until the bound is 0.01."""
    labels = choose_labels(question, "auto")
    prompt = wording.ask_for_label(State(message), question, labels, wording.Style(prefill=prefill))
    masses, unread, unlisted, requests = [0.0] * len(labels.names), {"": 1.0}, 0.0, 0
    while True:
        begun = max(unread, key=unread.__getitem__)
        mass, requests = unread.pop(begun), requests + 1
        body = {"messages": prompt.but(begun=begun).messages(), "max_tokens": 1}
        body |= {"logprobs": True, "top_logprobs": 1000, "temperature": 0}
        reply = http.post(f"{url}/v1/chat/completions", json=body).json()
        row = reply["choices"][0]["logprobs"]["content"][0]["top_logprobs"]
        texts = {begun + token["token"] for token in row}
        missing = labels.beginning_with(begun) - texts
        unlisted += mass * exp(row[-1]["logprob"]) * len(missing)
        for token in row:
            text, held = begun + token["token"], mass * exp(token["logprob"])
            if text in labels.spellings:
                masses[labels.spellings[text]] += held
            elif token["token"].strip() and labels.beginning_with(text) & missing:
                unread[text] = unread.get(text, 0) + held
        doubt = unlisted + sum(unread.values())
        bound = doubt / (doubt + sum(masses)) * (1 - min(masses) / (sum(masses) or 1))
        if bound <= 0.01 or not unread:
            return requests, bound


def bounds(options: Namespace) -> None:
    """200 answers of llama-server beside the embedded engine's, both in float32."""
    questions = [Question.choice(ABOUT, words.split()) for words in EIGHT_WORDS + RARE_WORDS]
    questions += [*COMMON.values(), Question.noul(YES_OR_NO[0])]
    # Without a prefill, a word has no space before it, and most take several tokens.
    for name, file, prefill, count in (
        ("SmolLM2-135M-Instruct", "smollm2-f32.gguf", "Answer:", 15),
        ("SmolLM2-360M-Instruct", "smollm2-360m-f32.gguf", "", 5),
    ):
        sides, messages = [], _messages(options, count)
        with _llama_server(options.models / file) as url:
            for endpoint in ({"url": url}, {"url": "local:", "model": str(options.models / name)}):
                recipe = {"endpoint": endpoint, "prompt": {"prefill": prefill}}
                Path("jevify.yaml").write_text(json.dumps(recipe))
                jevify.probe()
                with jevify.Client(check=False) as client:
                    sides.append([client.ask(q, m)["answer"] for m in messages for q in questions])
        print(f"\n{name}, prefill {prefill!r}, {len(sides[0])} questions")
        _print_gaps(list(zip(*sides, strict=True)))


def _print_gaps(pairs: list[tuple[Answer, Answer]]) -> None:
    gaps = [max(abs(a - b) for a, b in zip(s.values, e.values, strict=True)) for s, e in pairs]
    excesses = [gap - served.error_bound for gap, (served, _) in zip(gaps, pairs, strict=True)]
    print(f"  largest gap {max(gaps):.5f}; widest bound {max(s.error_bound for s, _ in pairs):.5f}")
    print(f"  the embedded engine's widest bound {max(e.error_bound for _, e in pairs):.5f}")
    print(f"  past their bound: {sum(e > 0 for e in excesses)}, by at most {max(excesses):.6f}")


def many_options(options: Namespace) -> None:
    """On prompt rows, with a model that is 90% sure. An even spread of the rest is the worst."""
    for spread in ("even", "random"):
        model = ToyModel(beliefs=partial(_nearly_sure, spread))
        with FakeServer("tensorfold", model=model) as server:
            jevify.probe(server.url, force=True)
            print(f"\nThe tensorfold dialect; the other 10% is spread {spread}")
            with jevify.Client(check=False) as client:
                for count in (26, 77, 255):
                    names = [f"topic number {at}" for at in range(count)]
                    found = [_against_truth(client, model, names, f"Row {n}") for n in range(5)]
                    requests, bound, gap = (max(part) for part in zip(*found, strict=True))
                    print(
                        f"  {count} options: {requests} requests, bound {bound:.4f}, gap {gap:.4f}"
                    )


def _nearly_sure(spread: str, text: str, names: Sequence[str]) -> list[float] | None:
    if not names[0].startswith("topic"):
        return None
    draws = random.Random(text)
    rest = [1.0 if spread == "even" else draws.random() for _ in names[1:]]
    rest.insert(draws.randrange(len(names)), 9 * sum(rest))
    return rest


def _against_truth(
    client: jevify.Client, model: ToyModel, names: list[str], state: str
) -> tuple[int, float, float]:
    response = client.ask(Question.choice(ABOUT, names), state)
    answer, truth = response["answer"], model.truth(f"{state}\n\n{ABOUT}", names)
    gap = max(abs(answer.probabilities[name] - truth[name]) for name in names)
    return response.requests, answer.error_bound, gap


def _messages(options: Namespace, count: int) -> list[str]:
    with (options.data / "banking77/test.csv").open(newline="", encoding="utf-8") as file:
        return random.Random(1).sample([row["text"] for row in csv.DictReader(file)], count)


@contextmanager
def _llama_server(model: object) -> Iterator[str]:
    port = free_port()
    flags = (
        f"--host 127.0.0.1 --port {port} --offline --no-ui -c 4096 -np 1 -fa off -ctk f32 -ctv f32"
    )
    with serving(port, "llama-server", "-m", model, *flags.split(), route="/health") as url:
        yield url
