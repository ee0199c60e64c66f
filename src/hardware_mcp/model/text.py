"""Comparing what people type, and keeping it on one line."""


def folded(text: str) -> str:
    """The same for texts that differ only in letter case, width or spacing."""
    import unicodedata  # Every agent's process imports this module, and would hold 0.3 MB more.

    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def as_one_line(json_text: str) -> str:
    """JSON lets these characters stand raw, but some readers end a line at them."""
    return json_text.replace("\u2028", "\\u2028").replace("\u2029", "\\u2029").replace("\x85", "\\u0085")
