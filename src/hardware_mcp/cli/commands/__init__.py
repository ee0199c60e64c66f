"""One module for each group of commands; `cli.app.COMMANDS` lists them."""
