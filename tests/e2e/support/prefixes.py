"""Saved prefixes, read and written as docs/reference/file-formats.md describes their formats."""

import hashlib
import hmac
import io
import struct
import zlib

from cryptography.hazmat.primitives.ciphers.aead import AESGCM


def read_number(stream):
    """A number as postcard writes it: seven bits a byte, the lowest first."""
    number, shift = 0, 0
    while (byte := stream.read(1)[0]) >= 128:
        number, shift = number | (byte - 128) << shift, shift + 7
    return number | byte << shift


def number(value):
    return bytes([value]) if value < 128 else bytes([value % 128 + 128]) + number(value // 128)


def scope(key, salt):
    return hashlib.sha256(hashlib.sha256(bytes(32) + key).digest() + salt).digest()


def open_segments(path, scope, tokens):
    """Each segment that the tokens open, as its end and its state. A state must be one chunk."""
    stream = io.BytesIO(path.read_bytes())
    assert stream.read(16)[:8] == b"snapkv02"
    salt = stream.read(32)
    segments = [
        (read_number(stream), read_number(stream), stream.read(16)) for _ in range(read_number(stream))
    ]
    for end, size, name in segments:
        secret = hashlib.sha256(salt + scope + b"".join(struct.pack("<i", t) for t in tokens[:end])).digest()
        if hmac.digest(secret, b"name", "sha256")[:16] != name:
            return
        cipher = AESGCM(hmac.digest(secret, b"key", "sha256"))
        yield end, cipher.decrypt(bytes(12), stream.read(size + 16), struct.pack("<Q", size))


def write_format_1(path, scope, tokens, state):
    numbers = [len(tokens), *(2 * token for token in tokens), len(tokens), len(state), zlib.crc32(state)]
    label = scope + b"".join(map(number, numbers))
    checksum = zlib.crc32(path.name.rpartition("-")[0].encode() + label)
    path.write_bytes(b"snapkv01" + struct.pack("<II", len(label), checksum) + label + state)
