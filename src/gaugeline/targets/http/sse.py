"""Server-sent events, split as bytes: a read may end inside a character, and only CR and LF end a line."""

from codecs import BOM_UTF8

_LF, _CR = b"\n\r"


class EventStream:
    """Gives the data of each event. Time is linear in the bytes fed, however they are cut."""

    def __init__(self, whole: bool = False) -> None:
        """`whole` gives each event with all of its lines instead."""
        self._whole = whole
        self.pending = bytearray()  # the caller bounds its size
        self._after_cr = False

    def feed(self, data: bytes) -> list[bytes]:
        if self._after_cr or _CR in data:
            data = data.removeprefix(b"\n") if self._after_cr else data
            self._after_cr = data.endswith(b"\r")
            data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        if self.pending:
            searched = len(self.pending) - 1
            self.pending += data
            if self.pending.find(b"\n\n", searched) < 0:
                return []
            data = bytes(self.pending)
            self.pending.clear()
        blocks = data.split(b"\n\n")
        self.pending += blocks.pop()
        if self._whole:
            return blocks
        return [
            event
            for block in blocks
            if (event := block[6:] if block[:6] == b"data: " and _LF not in block else _data_of(block))
        ]

    def rest(self) -> list[bytes]:
        """A last event that no blank line ended."""
        return self.feed(b"\n\n\n")


def named(event: bytes) -> tuple[str, bytes]:
    """The name and the data of a whole event."""
    names = [line[6:] for line in event.removeprefix(BOM_UTF8).split(b"\n") if line.startswith(b"event:")]
    return names[-1].strip().decode(errors="replace") if names else "", _data_of(event)


def _data_of(block: bytes) -> bytes:
    lines = block.removeprefix(BOM_UTF8).split(b"\n")
    return b"\n".join([line[5:].removeprefix(b" ") for line in lines if line.startswith(b"data:")])
