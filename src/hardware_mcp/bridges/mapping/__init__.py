"""What the bridges share whose section of protocol.yaml maps `get`, `set`, `actions` and `halt`."""
