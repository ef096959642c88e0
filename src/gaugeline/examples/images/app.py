"""Describes and finds coloured shapes. Replace the body of `answer` with a call to your application."""

from shapes import CHINESE, named_in, see


def caption(picture, english):
    colour, shape = picture
    return f"A {colour} {shape}." if english else f"一个{CHINESE[colour]}的{CHINESE[shape]}。"


def answer(case):
    """`case.images` holds data URLs."""
    pictures, english = [see(image) for image in case.images], case.input.isascii()
    if case.task != "retrieval":
        return caption(pictures[0], english)
    # From a picture to its text among `context`, or from a text to its picture. Ids are positions.
    wanted = set(pictures[0]) if case.context else named_in(case.input)
    texts = [each.text for each in case.context] or [caption(picture, english) for picture in pictures]
    documents = [{"id": str(position), "text": text} for position, text in enumerate(texts, 1)]
    documents.sort(key=lambda document: -len(wanted & named_in(document["text"])))
    return {"output": documents[0]["text"], "documents": documents}
