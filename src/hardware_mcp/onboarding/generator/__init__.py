"""`type generate` and `type review`: each source gives a `Draft`, and one writer makes the type of it."""
