"""Rewrites a transcript's frames under a valid hash chain, from the format's description alone."""

import zlib
from hashlib import sha256

import msgspec


def frames(raw):
    """(end, kind, payload) of each frame."""
    link, at = sha256(raw[:8]).digest(), 8
    while at < len(raw):
        end = at + 9 + int.from_bytes(raw[at : at + 4], "little")
        link = sha256(link + raw[at:end]).digest()
        assert raw[end : end + 32] == link
        yield end + 32, raw[at + 4 : at + 5], msgspec.msgpack.decode(raw[at + 9 : end])
        at = end + 32


def sealed(signature, contents):
    """A file of these (kind, payload), whose payloads are values or ready bytes."""
    raw, link = bytearray(signature), sha256(signature).digest()
    for kind, payload in contents:
        body = payload if isinstance(payload, bytes) else msgspec.msgpack.encode(payload)
        shape = len(body).to_bytes(4, "little") + kind
        frame = shape + zlib.crc32(shape).to_bytes(4, "little") + body
        link = sha256(link + frame).digest()
        raw += frame + link
    return bytes(raw)


def rekey(contents):
    """Give changed mechanisms and groups their true keys, to get the change past that check."""
    keys = {}
    for record in (r for kind, rs in contents if kind == b"R" and isinstance(rs, list) for r in rs):
        if isinstance(record, list) and record[:1] in ([0], [1]) and len(record) > 2:
            key = int.from_bytes(sha256(msgspec.msgpack.encode(record[2:])).digest()[:8], "little")
            if type(record[1]) is int and record[1] > 2**40:
                keys[record[1]] = key >> 1

    def swapped(value):
        if isinstance(value, list):
            return [swapped(item) for item in value]
        return keys.get(value, value) if type(value) is int else value

    return [(kind, swapped(payload)) for kind, payload in contents]
