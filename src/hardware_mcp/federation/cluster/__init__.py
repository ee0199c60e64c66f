"""Several gateways on one PostgreSQL: they share runs, tokens and their outbox."""
