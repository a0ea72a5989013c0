"""A content's digest, and its form in the store."""

import hashlib
import zlib
from contextlib import suppress

_SAMPLE_BYTES = 32_000


def digest_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def pack(data: bytes) -> bytes:
    return zlib.compress(data, 1 if _is_worth_packing(data) else 0)


def unpack(digest: str, packed: bytes) -> bytes | None:
    """Only what matches its digest."""
    with suppress(zlib.error, TypeError):
        if digest_of(data := zlib.decompress(packed[2:], -zlib.MAX_WBITS)) == digest:  # zlib's checksum adds nothing
            return data
    return None


def _is_worth_packing(data: bytes) -> bool:
    """Photos and films are packed already, and trying takes far longer than storing them."""
    sample = data[len(data) // 2 : len(data) // 2 + _SAMPLE_BYTES] if len(data) > 8 * _SAMPLE_BYTES else b""
    return not sample or len(zlib.compress(sample, 1)) < 0.95 * len(sample)
