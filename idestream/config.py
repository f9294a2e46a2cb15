"""Options from the environment and from a TOML file. The command line wins, then the environment."""

import tomllib
from collections.abc import Iterator
from typing import IO, Any

import click

from idestream_core.errors import SettingError


def make_configurable(command: click.Command) -> click.Command:
    """Give a command `--config`, and each of its options an IDESTREAM_* variable."""
    command.params.append(
        click.Option(
            ["--config"],
            type=click.File("rb"),
            is_eager=True,
            expose_value=False,
            callback=_load,
            help="A TOML file of options.",
        )
    )
    for key, option in options_by_key(command).items():
        option.envvar = option.envvar or f"IDESTREAM_{key.upper().replace('-', '_')}"
    return command


def options_by_key(command: click.Command) -> dict[str, click.Option]:
    """By its long name, without the dashes."""
    options = (parameter for parameter in command.params if isinstance(parameter, click.Option))
    return {max(option.opts, key=len).removeprefix("--"): option for option in options}


def _load(context: click.Context, _: click.Parameter, file: IO[bytes] | None) -> None:
    """Top-level keys serve every command that has such an option; a [command] table serves that one."""
    if file is None:
        return
    try:
        document = tomllib.loads(file.read().decode("utf-8-sig"))
    except ValueError as error:
        raise SettingError(f"{file.name} is not valid TOML: {error}") from None

    root = context.find_root()
    assert isinstance(root.command, click.Group)
    names = root.command.list_commands(root)
    commands = filter(None, (root.command.get_command(root, name) for name in names))
    known = {key for command in commands for key in options_by_key(command)}
    own = options_by_key(context.command)
    shared = {key: value for key, value in document.items() if key not in names}
    section = document.get(context.command.name or "", {})
    if not isinstance(section, dict):
        raise SettingError(f"{file.name}: write the options of a command under [{context.command.name}]")

    context.default_map = {}
    for table, allowed in ((shared, known), (section, set(own))):
        for written, value in table.items():
            key = written.lower().replace("_", "-")
            if key not in allowed:
                raise SettingError(f"{file.name}: there is no option {written!r}")
            if key in own:
                context.default_map[str(own[key].name)] = as_typed(value, own[key])


def as_typed(value: Any, option: click.Option) -> str | list[str]:
    """The value as it would stand on the command line, so that click checks it in the same way."""
    items = list(_items(value))
    return items if option.multiple else ",".join(items)


def _items(value: Any, path: str = "") -> Iterator[str]:
    """
    >>> list(_items({"birch": {"max_leaves": 500}}))
    ['birch.max_leaves=500']
    """
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _items(inner, f"{path}.{key}" if path else key)
    elif isinstance(value, list | tuple):
        for inner in value:
            yield from _items(inner, path)
    else:
        text = str(value).lower() if isinstance(value, bool) else str(value)
        yield f"{path}={text}" if path else text
