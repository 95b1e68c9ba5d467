"""The files that users hand to zinstall: answers and recorded machines."""

import difflib
import json
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path

import tomli_w
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

import assets
from zinstall.model.answers import Answers, Tuning
from zinstall.model.errors import BadInput
from zinstall.model.machine import Machine
from zinstall.system.textfile import read_text

MAX_ANSWERS_BYTES = 1024 * 1024
MAX_MACHINE_BYTES = 16 * 1024 * 1024
_EXPECTED = {
    "tuple_type": 'must be a list, such as ["..."]',
    "string_type": "must be text in quotes",
    "bool_type": "must be true or false, without quotes",
    "model_type": "must be a table, with its name in [brackets] on a line of its own",
    "dict_type": "must be a table",
    "missing": "is required",
    "string_pattern_mismatch": 'must be a full unit name, such as "nginx.service"',
}


def load_answers(path: str) -> Answers:
    text = read_text(path, "answers file", MAX_ANSWERS_BYTES, fallback=None)
    try:
        return Answers.model_validate(tomllib.loads(text))
    except tomllib.TOMLDecodeError as error:
        raise BadInput(f"{path} is not valid TOML: {_syntax_problem(error, text)}") from None
    except ValidationError as error:
        # A misspelt key also makes the right one missing, and the misspelling is the cause.
        first = min(
            error.errors(),
            key=lambda e: (
                e["loc"] != ("version",) or e["type"] == "missing",
                e["type"] != "extra_forbidden",
            ),
        )
        raise BadInput(f"{path}: {describe_error(first)}.") from None
    except (RecursionError, ValueError):
        raise BadInput(f"{path} holds a value that is nested too deeply or is too long.") from None


def _syntax_problem(error: tomllib.TOMLDecodeError, text: str) -> str:
    lines = text.rstrip("\n").split("\n")
    message = str(error).replace("at end of document", f"at line {len(lines)}, where the file ends")
    match = re.search(r"at line (\d+)", message)
    line = lines[min(int(match[1]), len(lines)) - 1] if match else ""
    if re.search("[\u2018\u2019\u201c\u201d\u201e]", line):
        return f"{message}. That line has typographic quotes; use plain ones."
    if "\u00a0" in line:
        return f"{message}. That line has a non-breaking space; use a plain one."
    return f"{message}."


def describe_error(error: ErrorDetails) -> str:
    """Names the key and never its value, which might be a passphrase."""
    key = "".join(
        f"[{part}]" if isinstance(part, int) else f".{part}"
        for part in error["loc"]
        if part != "[key]"
    ).lstrip(".")
    if error["type"] == "extra_forbidden":
        return f"unknown key {key}; {_suggestion(key)}"
    if error["type"] == "missing" and key == "target":
        key = "target.disks"
    problem = _EXPECTED.get(error["type"]) or error["msg"].removeprefix("Value error, ").replace(
        "Input should be", "must be"
    )
    return f"{key} {problem}" if problem.startswith(("must", "is ")) else f"{key}: {problem}"


def _keys(model: type[BaseModel], prefix: str = "") -> Iterator[str]:
    for name, field in model.model_fields.items():
        yield prefix + name
        if name == "tune":
            yield from _keys(Tuning, f"{prefix}{name}.PATH.")
        elif isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel):
            yield from _keys(field.annotation, f"{prefix}{name}.")


def _suggestion(key: str) -> str:
    table, _, name = key.lower().rpartition(".")
    if re.search("pass|secret", name):
        return "a passphrase never goes in this file, use --passphrase-file"

    def likeness(known: str) -> float:
        known_table, _, known_name = known.rpartition(".")
        return difflib.SequenceMatcher(None, name, known_name).ratio() + 0.2 * (
            known_table == table
        )

    return f"the nearest is {max(_keys(Answers), key=likeness)}"


def save_answers(answers: Answers, path: str) -> None:
    """Never over an existing file: a slip of the finger would cost it."""
    try:
        content = tomli_w.dumps(answers.model_dump(exclude_none=True)).encode()
        with Path(path).expanduser().open("xb") as file:
            file.write(content)
    except FileExistsError:
        raise BadInput(f"{path} exists already. Choose another name.") from None
    except OSError as error:
        raise BadInput(f"Cannot write {path}: {error.strerror}.") from None
    except (ValueError, RuntimeError):
        raise BadInput(
            "A name in the answers, or the file's own, cannot be written as text."
        ) from None


def load_machine(path: str) -> Machine:
    """`path` can also be the name of one that comes with zinstall."""
    shipped = assets.machines()
    if not Path(path).exists() and re.fullmatch(r"[a-z0-9][a-z0-9-]*", path):
        if path not in shipped:
            raise BadInput(
                f"There is no file {path}. These come with zinstall: {', '.join(shipped)}."
            )
        path = shipped[path]
    text = read_text(path, "machine file", MAX_MACHINE_BYTES)
    problem = f"{path} is not the output of `zinstall probe`"
    try:
        data = json.loads(text)
        if not isinstance(data, dict) or not {"version", "disks"} <= data.keys():
            raise BadInput(f"{problem}.")
        return Machine.model_validate(data)
    except ValidationError as error:
        first = error.errors()[0]
        raise BadInput(f"{problem}: {'.'.join(map(str, first['loc']))}: {first['msg']}.") from None
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{problem}: {error}.") from None
