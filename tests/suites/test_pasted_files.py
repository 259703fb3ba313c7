"""Small files as they are pasted from a web page or a chat."""

import pytest

from jevify.core.documents import parse_json_or_yaml
from jevify.core.errors import InputError


def test_a_no_break_space_still_parts_an_option_from_its_description(load, save):
    options = save("billing:\xa0Money\nrepairs: Broken things\n", "options.txt")
    (item,) = load([{"text": "Late."}], question="Which?", options_file=options).items
    assert [(one.name, one.description) for one in item.question.options] == [
        ("billing", "Money"),
        ("repairs", "Broken things"),
    ]


@pytest.mark.parametrize("text", ["a:\n  b:\xa0c\n", "a: 1\nb:\xa02\nc: 3", "a:\n  -\xa0b"])
def test_a_no_break_space_that_changes_the_shape_of_yaml_is_named(text):
    with pytest.raises(InputError, match="line 2: there is a no-break space"):
        parse_json_or_yaml(text, "q.yaml")


def test_a_no_break_space_in_a_text_stays():
    found = parse_json_or_yaml("a: Note:\xa0x\nb: |\n  Note:\xa0y", "q.yaml")
    assert found == {"a": "Note:\xa0x", "b": "Note:\xa0y"}


@pytest.mark.parametrize(("name", "text"), [("yaml", "a: b"), ("json", '{"a": "b"}')])
def test_a_code_fence_around_the_whole_file_is_left_out(name, text):
    assert parse_json_or_yaml(f"```{name}\n{text}\n```\n", f"q.{name}") == {"a": "b"}
