"""The order of the options is never a hidden advantage."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jevify.core.positions import PositionTotals
from jevify.core.questions import Question
from jevify.fake import ToyModel
from jevify.prompting.rotations import UNKNOWN_LANGUAGE, can_rotate, is_in_unknown_language
from tests.evaluation.suites import RUN, results, write_suite

OPTIONS = ["a b", "a c", "a d", "a e"]
FLAGS = [word for option in OPTIONS for word in ("-o", option)]
PREFERS = "The model prefers the first place"


def favouring_a(nats=3.3):
    """It knows nothing of these options, and gives A 0.9."""
    return ToyModel(
        beliefs=lambda _, names: [1] * 4 if set(names) == set(OPTIONS) else None,
        letter_bias=(nats,),
    )


def test_a_preference_that_rotations_average_away_is_named(cli, probed):
    probed(model=favouring_a())
    answer = cli("ask", "Which?", *FLAGS, "--rotations", 4, "--json").answer
    assert list(answer["probabilities"].values()) == pytest.approx([0.25] * 4, abs=1e-3)
    assert answer["x_by_position"] == pytest.approx([0.9, 0.033, 0.033, 0.033], abs=2e-3)
    assert answer["x_rotations"] == 4
    (warning,) = answer["x_warnings"]
    assert all(part in warning for part in (PREFERS, "0.90", "would be 0.25"))

    write_suite(6, options=OPTIONS)
    assert PREFERS in cli(*RUN, "--rotations", 2).out
    assert PREFERS in Path("run/report.html").read_text()
    assert [(line["rotations"], round(line["by_position"][0], 2)) for line in results()] == [
        (2, 0.9)
    ] * 6
    assert cli("report", "run", "--json").json()["rotated"]["preference"] == pytest.approx(
        {"position": 0, "probability": 0.9, "fair_share": 0.5}, abs=2e-3
    )

    Path("t.jsonl").write_text(json.dumps({"text": "A boiler"}))
    ran = cli(
        "label", "t.jsonl", "--out", "o.csv", "--question", "Which?", *FLAGS, "--rotations", 4
    )
    assert ran.failed(0, PREFERS)


def test_a_model_that_is_sure_of_an_option_has_no_preference(cli, probed):
    probed(model=ToyModel(beliefs=lambda _, names: [99 if n == "a b" else 1 for n in names]))
    for rotations in (2, 4):
        answer = cli("ask", "Which?", *FLAGS, "--rotations", rotations, "--json").answer
        assert "x_warnings" not in answer
    assert "x_by_position" not in cli("ask", "Which?", *FLAGS, "--json").answer


@given(
    st.lists(st.lists(st.floats(1e-6, 1), min_size=2, max_size=8), max_size=9), st.integers(2, 8)
)
def test_no_model_that_ignores_order_is_said_to_prefer_a_place(beliefs, most):
    totals = PositionTotals()
    for weights in beliefs:
        size, count = len(weights), min(most, len(weights))
        shifts = [step * size // count for step in range(count)]
        sums = [sum(weights[(at + shift) % size] for shift in shifts) for at in range(size)]
        totals.add_item([one / sum(sums) for one in sums], count, 0.0)
    assert totals.preference() is None


def test_an_excess_within_the_error_bound_proves_nothing():
    loose, tight = PositionTotals(), PositionTotals()
    loose.add_item([0.2, 0.8], 2, 0.25)
    tight.add_item([0.2, 0.8], 2, 0.0)
    assert (loose.preference(), tight.preference().position) == (None, 1)


def choice(last, question="Which?", others=("one", "two", "three")):
    return Question.choice(question, [*others, last])


@pytest.mark.parametrize(
    "last",
    [
        "以上都是",
        " 以上都不对。",
        " 以上皆非",
        " 上述說法均正確",
        " 两者都不是",
        " A和B",
        " AB都对",
        " 仅A",
        " 上記すべて。",
        "\n    上記のAとC",
        " AとBの両方",
        " A と C の両方",
        " いずれでもない。",
        " これらすべて",
        " ＡとＢ",
        " Aのみ",
        " 위의 모든 것",
        "\n    모두 맞다",
        " 정답 없음",
        " A와 B",
        " 둘 다",
        " todas las anteriores",
        " Ninguna de las anteriores",
        " Solo A",
        "\n    A y B",
        " a y b son correctas",
        " Nenhuma das alternativas",
        " Toutes les réponses ci-dessus",
        " A et C",
        "\n    Aucune de ces réponses",
        " Les deux",
        " Alle oben genannten",
        " Keine der Antworten",
        " Sowohl A als auch B",
        "\n    Tutte le precedenti",
        " Nessuna di queste",
        " Geen van bovenstaande",
        " Alla ovanstående",
        " B only",
        "\n    Wszystkie powyższe",
        " Všechny výše uvedené",
        " Toate cele de mai sus",
        " Все вышеперечисленное",
        " А и Б",
        "\n    Ни один из вариантов",
        " Усі перелічені",
        " A و B",
        " A और C दोनों",
        " A ve B",
        " A dan B benar",
        " (a) ja (c)",
        "\n    ทั้ง A และ B",
        " A/B",
        " Both are correct",
    ],
)
def test_an_option_that_speaks_of_others_keeps_the_order(last):
    assert not can_rotate(choice(last.strip()))


@pytest.mark.parametrize(
    "last",
    [
        "Vitamin A",
        " a cat and a dog",
        " A = B",
        " B型肝炎",
        " 京都",
        " 成都",
        " 3个以上",
        " 世界のすべての国に感染する",
        "\n    모든 국민은 평등하다",
        " todos los días",
        " tous les jours",
        " Alle Menschen sind gleich",
        " a + b = 3",
        " allele",
        "\n    Все люди равны",
        " ambient answers",
        " H and K lines",
    ],
)
def test_other_options_are_rotated(last):
    assert can_rotate(choice(last.strip()))


@pytest.mark.parametrize(
    ("question", "options", "is_rotated"),
    [
        ("Which? (A) cat (B) dog (C) hen", ["cat", "dog", "hen"], False),
        ("Which?\nA. cat\nB. dog", ["A", "B"], False),
        ("哪个？Ａ．猫Ｂ．狗", ["猫", "狗"], False),
        ("Which? A: cat, B: dog", ["cat", "dog"], False),
        ("Which part of the picture?", ["(a)", "(b)", "(c)"], False),
        ("A: Hello.\nB: Go away.\nWho is rude?", ["the first", "the second"], True),
        ("What is A. thaliana?", ["a plant", "a fly"], True),
    ],
)
def test_a_question_that_lists_its_options_keeps_the_order(question, options, is_rotated):
    assert can_rotate(Question.choice(question, options)) == is_rotated


@pytest.mark.parametrize(
    ("question", "options", "is_unknown"),
    [
        ("أي حيوان يطير؟", "النسر, القط, كل ما سبق", True),
        ("कौन उड़ता है?", "चील, बिल्ली, उपरोक्त सभी", True),
        ("สัตว์ชนิดใดบินได้", "นก, แมว, ถูกทุกข้อ", True),
        ("Ποιο ζώο πετάει;", "αετός, γάτα, όλα τα παραπάνω", True),
        ("Hangisi uçar?", "kartal, kedi, hepsi", True),
        ("Mikä eläin lentää?", "kotka, kissa, kaikki edellä mainitut", True),
        ("Hewan apa yang bisa terbang?", "elang, kucing, semua benar", True),
        ("Ni mnyama gani anaruka?", "tai, paka, yote hapo juu", True),
        ("Con vật nào biết bay?", "đại bàng, mèo, tất cả các đáp án trên", True),
        ("Кое животно лети?", "орел, котка, всички изброени", True),
        ("أي عدد أولي؟", "4, 5, 6", False),
        ("Sentiment?", "positive, negative, neutral", False),
        ("Dominant image colour?", "red, green, blue", False),
        ("Customer ticket urgency", "low, medium, high", False),
        ("Capital of Turkey?", "İzmir, Ankara, Muğla", False),
        ("Which angle?", "α, β, 2γ", False),
        ("¿Qué animal vuela?", "águila, gato, perro", False),
        ("Welches Tier fliegt?", "Adler, Katze, Hund", False),
        ("Какое животное летает?", "орёл, кошка, собака", False),
        ("飛ぶ動物はどれか？", "ワシ, 猫, DNA", False),
    ],
)
def test_a_language_with_no_patterns_is_told_from_the_others(question, options, is_unknown):
    assert is_in_unknown_language(Question.choice(question, options.split(", "))) == is_unknown


def test_ask_and_the_jobs_say_once_that_they_cannot_tell(cli, probed):
    probed()
    options = ["النسر", "القط", "كل ما سبق"]
    asking = ("ask", "أي حيوان يطير؟", *(word for one in options for word in ("-o", one)))
    assert UNKNOWN_LANGUAGE in cli(*asking, "--rotations", 3, "--json").answer["x_warnings"]
    assert "x_warnings" not in cli(*asking, "--json").answer
    assert cli(*asking, "-o", "A و B", "--rotations", 3).failed(0, "were not rotated")
    write_suite(3, options=options)
    assert cli(*RUN, "--rotations", 3).err.count("does not know the language") == 1
    assert "does not know the language" not in cli("eval", "suite.jsonl", "--out", "plain").err
    labelling = ("label", "suite.jsonl", "--out", "o.csv", "--question", "أي؟", "--name", "q")
    ran = cli(*labelling, "--column", "options=options", "--rotations", 3)
    assert (ran.code, ran.err.count("does not know the language")) == (0, 1), ran.err


def test_what_an_earlier_release_rotated_wrongly_is_asked_again(cli, probed, monkeypatch):
    probed()
    write_suite(2, options=["猫", "犬", "上記すべて"])
    with monkeypatch.context() as patch:
        patch.setattr("jevify.prompting.rotations.can_rotate", lambda _: True)
        cli(*RUN, "--rotations", 3).failed(0)
    assert ["flipped" in line for line in results()] == [True] * 2
    assert cli(*RUN, "--rotations", 3).failed(0, "2 finished items", "in other orders")
    assert ["flipped" in line for line in results()] == [False] * 2
