"""The search index: a cache under .hwmcp/ that is made again whenever it is missing or damaged."""

import json
import math
import sqlite3
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path

from hardware_mcp.experience.results import SearchHit, SearchResults, SkippedFile
from hardware_mcp.experience.sources import PASSAGE_CHARS, Source
from hardware_mcp.experience.tokenizer import runs, spaced, words
from hardware_mcp.model.errors import Refused
from hardware_mcp.model.layout import state_dir

_FORMAT = 1
_SCHEMA = f"""
    CREATE TABLE sources (id INTEGER PRIMARY KEY, key TEXT UNIQUE, stamp TEXT, problem TEXT);
    CREATE TABLE passages (id INTEGER PRIMARY KEY, source INTEGER, data TEXT);
    CREATE INDEX passages_by_source ON passages (source);
    CREATE VIRTUAL TABLE words USING fts5(title, text, tokenize = 'porter unicode61');
    PRAGMA user_version = {_FORMAT};
"""
_CANDIDATES = 100
"""Each question to the index scores only this many passages, so its time hardly grows with the lab."""
_MAX_WORDS = 24


class Index:
    """Use it from one thread at a time."""

    def __init__(self, lab: Path, checkpoint: Callable[[], None] = lambda: None) -> None:
        self._file = state_dir(lab) / "search.sqlite"
        self._checkpoint = checkpoint
        self._db: sqlite3.Connection | None = None

    def close(self) -> None:
        if self._db:
            self._db.close()
        self._db = None

    def search(self, query: str, sources: Sequence[Source], limit: int) -> SearchResults:
        """Only the given sources are searched, as they stand now."""
        try:
            try:
                return self._search(query, sources, limit)
            except sqlite3.DatabaseError:
                self.close()
                self._file.unlink(missing_ok=True)
                return self._search(query, sources, limit)
        except (sqlite3.Error, OSError) as error:
            raise Refused(
                "unavailable", f"The search index cannot be written: {error}", hint="Free some disk space."
            ) from None

    def _open(self) -> sqlite3.Connection:
        if self._db is None:
            self._db = sqlite3.connect(self._file, check_same_thread=False)
            if self._db.execute("PRAGMA user_version").fetchone() != (_FORMAT,):
                self._db.executescript(_SCHEMA)
        return self._db

    def _search(self, query: str, sources: Sequence[Source], limit: int) -> SearchResults:
        db = self._open()
        owners, skipped = {}, []
        for source in sources:
            number, problem = self._refresh(db, source)
            owners[number] = source.owner
            if problem:
                skipped.append(SkippedFile(file=source.key, reason=problem))
        ranked = _ranked(db, query, json.dumps(list(owners)))
        results = []
        for passage in ranked[:limit]:
            number, data = db.execute("SELECT source, data FROM passages WHERE id = ?", [passage]).fetchone()
            results.append(SearchHit.model_validate({**owners[number], **json.loads(data)}))
        return SearchResults(results=results, more=len(ranked) > limit, skipped=skipped[:20] or None)

    def _refresh(self, db: sqlite3.Connection, source: Source) -> tuple[int, str | None]:
        known = db.execute("SELECT id, stamp, problem FROM sources WHERE key = ?", [source.key]).fetchone()
        if known and known[1] == source.stamp:
            return known[0], known[2]
        with db:
            db.execute("INSERT OR IGNORE INTO sources (key) VALUES (?)", [source.key])
            (number,) = db.execute("SELECT id FROM sources WHERE key = ?", [source.key]).fetchone()
            db.execute(
                "DELETE FROM words WHERE rowid IN (SELECT id FROM passages WHERE source = ?)", [number]
            )
            db.execute("DELETE FROM passages WHERE source = ?", [number])
            problem = None
            try:
                self._insert(db, number, source)
            except (OSError, ValueError) as error:
                problem = str(error)
            db.execute(
                "UPDATE sources SET stamp = ?, problem = ? WHERE id = ?", (source.stamp, problem, number)
            )
        return number, problem

    def _insert(self, db: sqlite3.Connection, number: int, source: Source) -> None:
        """Candidates are taken by rising id: the newest lessons first, then documents from their start."""
        low, high = db.execute(
            "SELECT coalesce((SELECT min(id) FROM passages), 0), coalesce((SELECT max(id) FROM passages), 0)"
        ).fetchone()
        rows = []
        for count, passage in enumerate(source.passages(), start=1):
            self._checkpoint()
            rows.append((low - count if passage.kind == "experience" else high + count, passage))
        # FTS5 writes a new segment whenever an id is lower than the one before.
        for place, passage in sorted(rows, key=lambda row: row[0]):
            db.execute("INSERT INTO passages VALUES (?,?,?)", (place, number, json.dumps(asdict(passage))))
            texts = spaced(passage.title or ""), spaced(passage.text)
            db.execute("INSERT INTO words (rowid, title, text) VALUES (?,?,?)", (place, *texts))


def _phrase(*parts: str) -> str:
    """The parts hold only letters and digits, so nothing in a query is ever read as syntax."""
    return '"' + spaced(" ".join(parts)) + '"'


def _ranked(db: sqlite3.Connection, query: str, sources: str) -> list[int]:
    """Passages with the exact words, then with all of them, then with some."""
    typed = runs(query)[: 4 * _MAX_WORDS]
    terms = [_phrase(word) for word in (words(query) or typed)[:_MAX_WORDS]]
    if not terms:
        return []
    ask = partial(_scores, db, sources)
    every, exact = " AND ".join(terms), _phrase(*typed)
    tiers = [ask(exact, title=True)]
    if every != exact:
        some: Counter[int] = Counter()
        for term in terms:
            found = ask(term)
            rarity = math.log1p(_CANDIDATES / max(1, len(found)))
            some.update({passage: rarity * score for passage, score in found.items()})
        tiers += [ask(every, title=True), dict(some)]
    return list(dict.fromkeys(each for tier in tiers for each in sorted(tier, key=lambda key: -tier[key])))


def _scores(db: sqlite3.Connection, sources: str, match: str, title: bool = False) -> dict[int, float]:
    """By how often the words stand in a passage. FTS5's own `bm25` would count them in the whole index."""
    rows = db.execute(
        "SELECT words.rowid, length(highlight(words, 0, '*', '')) - length(title),"
        " length(highlight(words, 1, '*', '')) - length(text), length(text)"
        " FROM words CROSS JOIN passages ON id = words.rowid"
        " WHERE words MATCH ? AND +source IN (SELECT value FROM json_each(?)) ORDER BY words.rowid LIMIT ?",
        (match, sources, _CANDIDATES),
    )
    scores = {}
    for passage, in_title, in_text, length in rows:
        hits = 3 * in_title + in_text
        scores[passage] = hits / (hits + 0.5 + length / PASSAGE_CHARS)
    if title and len(scores) == _CANDIDATES:
        return _scores(db, sources, f"title: ({match})") | scores
    return scores
