"""Finding instruments, and making, adding and generating their types."""
