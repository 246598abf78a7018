"""The hash function for store keys, tokens and fingerprints."""

import hashlib


def compute_digest(text: str) -> str:
    """Return the SHA-256 digest of `text` in hexadecimal."""
    return hashlib.sha256(text.encode()).hexdigest()
