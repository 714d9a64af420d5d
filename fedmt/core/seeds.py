"""Seeds derived from labels, so that no result depends on the order of execution."""

import hashlib


def derive_seed(*labels: str | int) -> int:
    return int.from_bytes(hashlib.blake2b(repr(labels).encode(), digest_size=7).digest())
