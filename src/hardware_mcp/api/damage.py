"""What a daemon still answers when its journal cannot be read."""

from hardware_mcp.journal.journal import Journal

# Listed this way round, so that a new query refuses rather than answers from an empty memory.
_WITHOUT_JOURNAL = {
    *("stop", "cancel", "shutdown", "ping", "token_list", "token_revoke"),
    *("discover", "describe", "get", "overview", "inbox"),
    *("bench_report", "bench_forget", "bench_list"),
    *("set", "invoke"),  # The pipeline refuses these itself, with a record.
}


def require_answerable(journal: Journal, operation: str) -> None:
    if operation not in _WITHOUT_JOURNAL:
        journal.require_whole()
