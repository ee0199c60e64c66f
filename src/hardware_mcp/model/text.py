"""Comparing what people type, and keeping it on one line."""

import unicodedata


def folded(text: str) -> str:
    """The same for texts that differ only in letter case, width or spacing."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def as_one_line(json_text: str) -> str:
    """JSON lets these characters stand raw, but some readers end a line at them."""
    return json_text.replace("\u2028", "\\u2028").replace("\u2029", "\\u2029").replace("\x85", "\\u0085")
