"""`hwmcp scan`: finding instruments, matching them to types, and writing their instances."""
