"""Comparing what people type."""

import unicodedata


def folded(text: str) -> str:
    """The same for texts that differ only in letter case, width or spacing."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())
