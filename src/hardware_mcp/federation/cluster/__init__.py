"""Several gateways on one PostgreSQL: they share runs, tokens and what is owed to the benches."""
