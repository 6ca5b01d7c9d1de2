"""`pixelrl probe`."""

from pixelrl.cli.flags import AddCommand


def add_commands(command: AddCommand) -> None:
    pass
