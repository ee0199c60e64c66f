"""The SDK, and the ways to reach a daemon."""
