"""The commands. `cli.registry` finds each `@command("name", ...)` in any module here."""
