"""How each operation crosses the gateway. `table` lists them all."""
