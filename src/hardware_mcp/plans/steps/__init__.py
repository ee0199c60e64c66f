"""What each kind of plan step compiles to."""
