"""What a model said, without the thinking and the marks that a server failed to take off."""

import re

from evaluators.models.reasoning import strip_reasoning

_NAME = r"(?:\w{1,12}[:_])?(?:think(?:ing)?|thoughts?|reasoning|scratchpad)"
_LEFT = r"[<\[\u25c1]\|?"
_RIGHT = r"\|?[>\]\u25b7]"
# As <seed:think>, [THINK], <|begin_of_thought|> and the channels of gpt-oss and Gemma open it.
_OPENING = re.compile(
    rf"\s*+(?:{_LEFT}(?:begin_of_)?{_NAME}{_RIGHT}|(?:<\|start\|>assistant)?<\|channel\|?>)", re.I
)
_CLOSING = re.compile(
    rf"{_LEFT}(?:/{_NAME}|end_(?:of_)?{_NAME}){_RIGHT}"
    r"|<\|channel\|>final(?: ?<\|constrain\|>\w++)?<\|message\|>"
    r"|<channel\|>|assistantfinal",
    re.IGNORECASE,
)
_WRAPPED = re.compile(r"\s*+<(response|output|result|solution)>(.*)</\1>\s*+", re.DOTALL)
_SPECIAL_TOKENS = re.compile(
    r"\A\s*+<\|(?!begin_of_box)\w++\|>|<(?:\|(?!end_of_box)\w++\||end_of_turn|eos)>\s*+\Z"
)


def without_thoughts(reply: str) -> str:
    """All after the last mark that ends a thought. A thought that never ends leaves nothing.

    Only answers are read so. The stored reply keeps these marks, since an agent may parse them.
    """
    reply = strip_reasoning(reply)
    closings = list(_CLOSING.finditer(reply))
    if _OPENING.match(reply):
        reply = reply[closings[-1].end() :] if closings else ""
    elif closings and not re.search(r"""[`{]|["']$""", reply[: closings[0].start()]):
        reply = reply[closings[-1].end() :]  # the opening mark was part of the prompt
    reply = _SPECIAL_TOKENS.sub("", reply)
    if "<s>" not in reply:  # else it is markup
        reply = reply.removesuffix("</s>")
    wrapped = _WRAPPED.fullmatch(reply)
    return wrapped[2] if wrapped else reply
