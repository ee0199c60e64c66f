"""Runs that cross benches: the gateway compiles and conducts, and each bench judges every step itself."""
