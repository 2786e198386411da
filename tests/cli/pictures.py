import base64
import random
import struct
import zlib


def chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def png_of(width, height, rows, depth=8, colour=2, more=b""):
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, depth, colour, 0, 0, 0))
    data = chunk(b"IDAT", zlib.compress(b"".join(b"\0" + row for row in rows)))
    return b"\x89PNG\r\n\x1a\n" + header + more + data + chunk(b"IEND", b"")


def png(width, height, seed=0):
    noise = random.Random(seed)
    return png_of(width, height, [noise.randbytes(3 * width) for _ in range(height)])


def encoded(data):
    return base64.b64encode(data).decode()


def data_url(data):
    return "data:image/png;base64," + encoded(data)
