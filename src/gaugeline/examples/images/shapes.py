"""Draws the example's pictures (run this file), and recognises them by their pixels. It reads no other PNG."""

import base64
import struct
import zlib
from pathlib import Path

SIZE = 64
COLOURS = {"red": b"\xdc\x32\x2f", "green": b"\x2e\xa0\x43", "blue": b"\x26\x6b\xd2"}
SHAPES = {
    "circle": lambda x, y: x * x + y * y < 24 * 24,
    "square": lambda x, y: max(abs(x), abs(y)) < 24,
    "triangle": lambda x, y: 2 * abs(x) - 24 < y < 24,
}
CHINESE = {"red": "红色", "green": "绿色", "blue": "蓝色", "circle": "圆形", "square": "正方形", "triangle": "三角形"}


def pixels(colour, shape):
    span = range(-SIZE // 2, SIZE // 2)
    rows = (b"".join(COLOURS[colour] if SHAPES[shape](x, y) else b"\xff\xff\xff" for x in span) for y in span)
    return b"".join(b"\0" + row for row in rows)


def png(colour, shape):
    header = struct.pack(">IIBBBBB", SIZE, SIZE, 8, 2, 0, 0, 0)
    chunks = (b"IHDR" + header, b"IDAT" + zlib.compress(pixels(colour, shape)), b"IEND")
    framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def see(data_url):
    """The colour that occurs most, and the shape that is nearest in area."""
    data = zlib.decompressobj().decompress(base64.b64decode(data_url.partition(",")[2]).partition(b"IDAT")[2])
    colour = max(COLOURS, key=lambda each: data.count(COLOURS[each]))
    area = data.count(COLOURS[colour])
    return colour, min(SHAPES, key=lambda each: abs(pixels(colour, each).count(COLOURS[colour]) - area))


def named_in(text):
    """The colours and shapes that a text names, in either language."""
    return {name for name, chinese in CHINESE.items() if name in text.lower() or chinese in text}


if __name__ == "__main__":
    for name in ("red-circle", "blue-circle", "blue-square", "green-triangle"):
        (Path(__file__).parent / "pictures" / f"{name}.png").write_bytes(png(*name.split("-")))
