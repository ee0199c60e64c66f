"""Several benches as one lab. A lab with no benches never imports this package."""
