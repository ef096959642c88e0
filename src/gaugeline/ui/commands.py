"""How a feature declares a group of commands, such as `gaugeline traces`."""

from collections.abc import Callable
from typing import Any, TypeAlias

Command: TypeAlias = "Callable[..., Any] | CommandGroup | str"  # a string is `module:name`, imported when it is needed


class CommandGroup:
    """A command with subcommands. The keyword `to_cases` names `to-cases`, and `import_` names `import`."""

    def __init__(self, help: str, /, **commands: Command) -> None:
        self.help = help
        self.commands = {name.rstrip("_").replace("_", "-"): command for name, command in commands.items()}
