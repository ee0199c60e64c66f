"""One generic driver per protocol."""
