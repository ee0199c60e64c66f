"""Many benches behind one daemon: each keeps its own journal and safety, and this one routes."""
