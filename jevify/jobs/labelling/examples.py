"""Few-shot examples asked as rows. They show what `--nearest` is worth where no gold does."""

from jevify.core.content import Values
from jevify.core.questions import Example
from jevify.jobs.labelling.plan import Plan
from jevify.suites import Item
from jevify.suites.selection import chosen_places
from jevify.suites.settings import SuiteSettings
from jevify.tables.cells import text_of

_FEWEST, _MOST = 20, 100


def examples_as_items(plan: Plan, question_id: str) -> list[tuple[Item, int]]:
    """A random few, each with its gold. An item's id is its place in the list."""
    if not (plan.examples and plan.examples.is_nearest):
        return []
    pool, count = plan.examples.pool_of(question_id), min(max(plan.scan.rows, _FEWEST), _MOST)
    drawn = (pool[at] for at in chosen_places(len(pool), count, plan.seed))
    alike = (one for one in drawn if one.question == plan.questions[question_id])
    return [
        (_as_item(one, str(at), question_id, plan.settings), one.gold)
        for at, one in enumerate(alike)
    ]


def _as_item(example: Example, id: str, question_id: str, settings: SuiteSettings) -> Item:
    """A prompt file may have names that its example lacks."""
    state, values = example.state, None
    if state.values is not None:
        constants = {name: text_of(one) for name, one in settings.constants.items()}
        values = Values(dict.fromkeys(settings.names, "")) | state.values | constants
    return Item(id, example.question, None, state.content, values=values, question_id=question_id)
