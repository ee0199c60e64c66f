"""What happened, in SQLite, and the log files that are written from it."""
