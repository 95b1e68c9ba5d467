"""The parts of the manual that the code already knows: the commands and the answers keys."""

import ast
import inspect
import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Literal, Union, get_args, get_origin, get_type_hints

import click
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from zinstall.cli import cli
from zinstall.model.answers import Answers, Size
from zinstall.model.names import AbsolutePath

ROOT = Path(__file__).resolve().parents[1]
BEGIN = "<!-- `make docs` writes what follows from the source. -->"
END = "<!-- End of what `make docs` writes. -->"
# An option that this many commands share is described once.
_COMMON = 5
_PLAIN_TYPES: dict[object, str] = {bool: "boolean", int: "number", str: "string"}
_CHECKED_STRINGS = {"size": get_args(Size)[1], "path": get_args(AbsolutePath)[1]}


def _table(heads: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    def line(cells: Iterable[str]) -> str:
        return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"

    heads = list(heads)
    return "\n".join([line(heads), "|---" * len(heads) + "|", *map(line, rows)])


def commands(command: click.Command = cli, name: str = "") -> Iterator[tuple[str, click.Command]]:
    """Each one that a user can run, by the words after `zinstall`. The wizard has none."""
    if not isinstance(command, click.Group) or command.invoke_without_command:
        yield name, command
    if isinstance(command, click.Group):
        context = click.Context(command)
        for word in command.list_commands(context):
            if (found := command.get_command(context, word)) and not found.hidden:
                yield from commands(found, f"{name} {word}".strip())


def _prose(help_text: str) -> str:
    """The first paragraph, on one line, with the options that it names set as code."""
    text = " ".join(inspect.cleandoc(help_text).partition("\n\n")[0].split())
    return re.sub(r"`[^`]*`|(--[a-z][a-z-]*)", lambda m: f"`{m[1]}`" if m[1] else m[0], text)


def _options(command: click.Command) -> list[tuple[str, str]]:
    context, rows = click.Context(command), []
    for option in (found for found in command.params if isinstance(found, click.Option)):
        if record := option.get_help_record(context):
            remarks = ["Required."] * option.required
            remarks += ["Can be repeated."] * option.multiple
            rows.append((f"`{record[0]}`", " ".join([_prose(option.help or ""), *remarks])))
    return rows


def commands_text() -> str:
    uses = Counter(option for _, command in commands() for option in _options(command))
    common = [option for option, count in uses.items() if count >= _COMMON]
    parts = ["## Common options", _table(("Option", "Meaning"), common), "## The commands"]
    for name, command in commands():
        context, options = click.Context(command), _options(command)
        arguments = [piece for p in command.params for piece in p.get_usage_pieces(context)]
        summary = [_prose(command.help or "")]
        if shared := [flag for flag, meaning in options if (flag, meaning) in common]:
            summary.append(f"It takes {', '.join(shared)}.")
        parts.append(f"### {name or 'zinstall'}")
        parts += [f"`zinstall {name} {' '.join(arguments)}`"] * bool(arguments)
        parts.append("\n".join(summary))
        if own := [option for option in options if option not in common]:
            parts.append(_table(("Option", "Meaning"), own))
    return "\n\n".join(parts)


def _field_docstrings(model: type[BaseModel]) -> dict[str, str]:
    """Read here, since pydantic's own way would parse the source at every start of zinstall."""
    (definition,) = ast.parse(inspect.getsource(model)).body
    assert isinstance(definition, ast.ClassDef)
    found = {}
    for pair in pairwise(definition.body):
        match pair:
            case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                found[name] = " ".join(text.split())
    return found


def _model(hint: object) -> type[BaseModel] | None:
    return hint if isinstance(hint, type) and issubclass(hint, BaseModel) else None


def _type_text(hint: object) -> str:
    origin, parts = get_origin(hint), get_args(hint)
    if origin is Annotated:
        names = (name for name, check in _CHECKED_STRINGS.items() if check in parts)
        return next(names, None) or _type_text(parts[0])
    if origin is Literal:
        return ", ".join(f"`{json.dumps(value)}`" for value in parts)
    if origin in (Union, UnionType):
        return " or ".join(_type_text(part) for part in parts if part is not NoneType)
    if origin is tuple:
        return f"list of {_type_text(parts[0])}s"
    if origin is dict:
        return f"table from {_type_text(parts[0])} to {_type_text(parts[1])}"
    return "table" if _model(hint) else _PLAIN_TYPES[hint]


def _default_text(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    return "unset" if field.default is None else f"`{json.dumps(field.default)}`"


def _keys(model: type[BaseModel], prefix: str = "") -> Iterator[tuple[str, ...]]:
    hints, meanings = get_type_hints(model, include_extras=True), _field_docstrings(model)
    for name, field in model.model_fields.items():
        key = prefix + name
        if section := _model(field.annotation):
            yield from _keys(section, f"{key}.")
            continue
        if name not in meanings:
            raise ValueError(f"{model.__name__}.{name} needs a docstring, for the manual.")
        yield f"`{key}`", _type_text(hints[name]), _default_text(field), meanings[name]
        for entry in filter(None, map(_model, get_args(field.annotation))):
            yield from _keys(entry, f"{key}.PATH.")


def answers_text() -> str:
    return _table(("Key", "Type", "Default", "Meaning"), _keys(Answers))


PAGES: dict[str, Callable[[], str]] = {
    "docs/reference/commands.md": commands_text,
    "docs/reference/answers.md": answers_text,
}


def renewed(page: str) -> str:
    """The page, with the text between its two marks written anew."""
    before, _, rest = (ROOT / page).read_text().partition(BEGIN)
    _, end, after = rest.partition(END)
    if not end:
        raise ValueError(f"{page} lacks the marks around its generated part.")
    return f"{before}{BEGIN}\n\n{PAGES[page]()}\n\n{END}{after}"


if __name__ == "__main__":
    for page in PAGES:
        (ROOT / page).write_text(renewed(page))
