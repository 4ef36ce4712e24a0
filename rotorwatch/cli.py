"""The `rotorwatch` command."""

import sys
from importlib import import_module
from pkgutil import iter_modules
from types import ModuleType

import typer

from rotorwatch import commands
from rotorwatch.models.errors import InputError
from rotorwatch.options import create_empty_group


def build_command_group(package: ModuleType) -> typer.Typer:
    """Call `register_commands(app)` of each module in `package`. Each subpackage becomes a command group.

    Command modules import heavy dependencies inside their commands, to keep `--help` fast.
    """
    app = create_empty_group(package.__doc__)
    for module_info in iter_modules(package.__path__):
        module = import_module(f"{package.__name__}.{module_info.name}")
        if module_info.ispkg:
            app.add_typer(build_command_group(module), name=module_info.name)
        else:
            module.register_commands(app)
    return app


def main() -> None:
    try:
        build_command_group(commands)()
    except (InputError, OSError) as error:
        print(f"rotorwatch: {error}", file=sys.stderr)
        sys.exit(1)
