"""Carrying files into the lab's store and out of it."""

from hardware_mcp.cli.command import Call, Output, argument, command


@command(
    "artifact put",
    argument("file"),
    argument("--name", help="the name to keep it under (its own)"),
    argument("--media-type", metavar="TYPE", help="such as text/csv (by its name)"),
)
def put(call: Call) -> Output:
    """Store a file, and print the id that an action's file argument takes."""
    args = call.args
    stored = call.lab.put_artifact(args.file, name=args.name, media_type=args.media_type)
    return Output(stored, show=lambda data: print(data["id"]))


@command(
    "artifact get",
    argument("id"),
    argument("-o", "--output", metavar="PATH", default=".", help="a file or a folder (the current one)"),
    argument("--overwrite", action="store_true", help="replace a file that is there"),
)
def get(call: Call) -> Output:
    """Save an artifact or a frame as a file."""
    return Output(call.lab.get_artifact(call.args.id, call.args.output, overwrite=call.args.overwrite))
