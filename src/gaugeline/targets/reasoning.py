"""Keeps a model's thinking out of the text that is scored."""

from gaugeline.core.answer import Answer

OPEN, CLOSE = "<think>", "</think>"


def set_reasoning_apart(answer: Answer) -> Answer:
    """Moves the think blocks that lead the text. Tags further on are part of what the model said."""
    if "think>" not in answer.output:
        return answer
    text = answer.output
    before, closed, _ = text.partition(CLOSE)
    if closed and OPEN not in before and not (answer.reasoning and before.strip()):
        text = OPEN + text  # some chat templates put the opening tag in the prompt
    text = text.lstrip()
    if not text.startswith(OPEN):
        return answer
    thoughts = [answer.reasoning]
    blocks = text.split(CLOSE)
    for block in blocks:
        if not block.lstrip().startswith(OPEN):
            break
        thoughts.append(block.lstrip().removeprefix(OPEN).strip())
    answer.output = CLOSE.join(blocks[len(thoughts) - 1 :]).lstrip()
    answer.reasoning = "\n\n".join(filter(None, thoughts))
    return answer
