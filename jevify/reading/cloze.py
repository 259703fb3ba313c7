"""Each option's own tokens, summed over verified rows."""

from jevify.core.errors import VerificationError
from jevify.core.questions import Question, State
from jevify.core.rows import FLOOR
from jevify.prompting import wording
from jevify.prompting.wording import Style
from jevify.rungs.protocol import ExactRung


async def read_cloze(
    rung: ExactRung, state: State, question: Question, style: Style
) -> list[float]:
    prompt, continuations = wording.ask_for_cloze(state, question, style)
    gap = await rung.reply_gap(prompt)
    sums = [one.logprob for one in await rung.score(prompt, [gap + text for text in continuations])]
    if max(sums) <= FLOOR:
        raise VerificationError("The server gave every option its floor value", "Check its log.")
    return sums
