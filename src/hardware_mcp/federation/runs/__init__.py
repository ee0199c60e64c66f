"""Runs that cross benches: the gateway compiles and executes, and each bench judges every step itself."""
