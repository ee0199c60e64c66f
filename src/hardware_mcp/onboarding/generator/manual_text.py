"""A manual's text, page by page: PDF, HTML or plain text."""

import json
import re
import sys
from contextlib import closing
from html.parser import HTMLParser
from pathlib import Path

from hardware_mcp.model.errors import Refused, invalid

MAX_BYTES = 50 * 10**6
MAX_PAGES = 1000
MAX_CHARS = 2_000_000
_BLOCKS = re.compile("p|div|br|tr|li|d[td]|pre|table|section|title|h[1-6]")


def content_of(path: Path, most: int = MAX_BYTES) -> bytes:
    if not path.is_file():
        raise Refused("not_found", f"There is no file {path}.", hint="Give a file, or a server's address.")
    with path.open("rb") as file:
        content = file.read(most + 1)
    if len(content) > most:
        message = f"{path.name} is larger than {most // 10**6} MB."
        raise Refused("limit_exceeded", message, hint="Give only the part about the remote interface.")
    return content


def pages_of(content: bytes, name: str, encoding: str | None = None) -> list[str]:
    """In text, a form feed ends a page. HTML is one page."""
    if b"%PDF-" in content[:1024] or name.lower().endswith(".pdf"):
        pages = _pdf(content, name)
    else:
        try:
            text = content.decode(encoding or "utf-8").removeprefix("\ufeff")
        except (UnicodeError, LookupError):
            hint = "Save it as PDF or as UTF-8, or name its encoding with --encoding, such as gbk."
            raise invalid(f"{name} is neither a PDF nor text in {encoding or 'utf-8'}.", hint) from None
        pages = [_Html().text(text, name)] if name.lower().endswith((".html", ".htm")) else text.split("\f")
    _require_within(name, len(pages), sum(map(len, pages)))
    if not any(map(str.strip, pages)):
        raise invalid(f"{name} has no text: it is empty, or a scan.", "Run text recognition (OCR) on a scan.")
    return ["\n".join(page.splitlines()) for page in pages]


def _require_within(name: str, pages: int, characters: int) -> None:
    if pages > MAX_PAGES or characters > MAX_CHARS:
        message = f"{name} has more than {MAX_PAGES} pages or {MAX_CHARS} characters."
        raise Refused("limit_exceeded", message, hint="Give only the part about the remote interface.")


def _pdf(content: bytes, name: str) -> list[str]:
    import pypdfium2

    pages, characters = [], 0
    try:
        with closing(pypdfium2.PdfDocument(content)) as document:
            for number in range(len(document)):
                _require_within(name, len(document), characters)
                with closing(document[number]) as page, closing(page.get_textpage()) as layer:
                    # PDFium marks a hyphen at a line's end with one of these. It may be a range's.
                    pages.append(re.sub("[\x02\ufffe]", "-", layer.get_text_bounded()))
                characters += len(pages[-1])
    except pypdfium2.PdfiumError as error:
        if re.search("password|security", str(error), re.IGNORECASE):
            raise invalid(
                f"{name} is encrypted.", "Open it with its password, and save a copy without."
            ) from None
        raise invalid(f"{name} is no readable PDF.", "Download or export it again.") from None
    return pages


class _Html(HTMLParser):
    def text(self, markup: str, name: str) -> str:
        self._name, self._characters = name, 0
        self._parts: list[str] = []
        self._unread = self._preformatted = False
        # The parser fails on a stray `<![`, and `close` takes quadratic time over what is left open.
        self.feed(markup.replace("<![", "<!?") + "<p>")
        return "\n".join(filter(None, (" ".join(line.split()) for line in "".join(self._parts).split("\f"))))

    def handle_starttag(self, tag: str, attrs: object) -> None:
        self._unread = tag in ("script", "style")
        self._preformatted |= tag == "pre"
        # The mark keeps 10<sup>3</sup> from becoming 103.
        marks = {"td": " | ", "th": " | ", "sup": "^"}
        self._add("\f" if _BLOCKS.fullmatch(tag) else marks.get(tag, ""))

    def handle_endtag(self, tag: str) -> None:
        self._unread = False
        self._preformatted &= tag != "pre"
        self._add("\f" if _BLOCKS.fullmatch(tag) else "")

    def handle_data(self, data: str) -> None:
        if not self._unread:
            self._add(data.replace("\n", "\f") if self._preformatted else data)

    def _add(self, text: str) -> None:
        self._parts.append(text)
        self._characters += sum(map(len, text.split()))
        _require_within(self._name, 1, self._characters)


if __name__ == "__main__":
    # The daemon reads a PDF in a process of its own: PDFium takes one thread at a time, and may crash.
    try:
        print(json.dumps({"pages": pages_of(content_of(Path(sys.argv[1])), Path(sys.argv[1]).name)}))
    except Refused as refusal:
        print(json.dumps({"error": refusal.to_json()}))
