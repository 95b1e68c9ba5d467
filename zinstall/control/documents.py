"""The files that users hand to zinstall: answers and recorded machines."""

import difflib
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path

import tomli_w
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

import assets
from zinstall.engine.formats import NewerVersion, decode, migrated
from zinstall.model.answers import ANSWERS_VERSION, Answers, Tuning
from zinstall.model.errors import BadInput
from zinstall.model.machine import Machine
from zinstall.model.text import shortened
from zinstall.system.jsonfile import MAX_JSON_BYTES
from zinstall.system.textfile import read_text, write_named

MAX_ANSWERS_BYTES = 1024 * 1024
MAX_KEYS = 100_000
MAX_UNQUOTED = 100
MAX_NESTING = 16
# TOML's four kinds of string, and its comments. One that is left open matches as far as it goes.
_QUOTED = re.compile(
    r'"""[^"\\]*(?:(?:\\.|"(?!""))[^"\\]*)*"{0,5}'
    r"|'''.*?(?:'{3,5}|\Z)"
    r'|"[^"\\\n]*(?:\\.[^"\\\n]*)*"?'
    r"|'[^'\n]*'?|#[^\n]*",
    re.DOTALL,
)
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
    text = read_text(path, "answers file", MAX_ANSWERS_BYTES, errors="strict")
    if not text.strip():
        raise BadInput(f"{path} is empty: version is required, and so is target.disks.")
    if excess := _excess(text):
        raise BadInput(f"{path}{excess}.")
    try:
        return Answers.model_validate(migrated(Answers, tomllib.loads(text)))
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
    except ValueError as error:
        raise BadInput(f"{path}: {error}.") from None


def _excess(text: str) -> str | None:
    """tomllib needs memory by the square of a dotted key's length, and a kilobyte for each key."""

    def blank(quoted: re.Match[str]) -> str:
        return "" if quoted[0].startswith("#") else "_" + "\n" * quoted[0].count("\n")

    bare, depth = re.sub("[ \t]+", "", _QUOTED.sub(blank, text)), 0
    if sum(map(bare.count, "=.[{")) > MAX_KEYS:
        return f" is over the limit of {MAX_KEYS:,} keys and tables"
    for token in re.finditer(r"[][{}]|[^][{}=,\n]+", bare):
        depth = max(depth + (token[0] in "[{") - (token[0] in "]}"), 0)
        if depth > MAX_NESTING or len(token[0]) > MAX_UNQUOTED:
            line = bare.count("\n", 0, token.start()) + 1
            return f", line {line}: " + (
                f"a value is nested too deeply, over the limit of {MAX_NESTING} levels"
                if depth > MAX_NESTING
                else f"a key or value is over the limit of {MAX_UNQUOTED} characters outside quotes"
            )
    return None


def _syntax_problem(error: tomllib.TOMLDecodeError, text: str) -> str:
    lines = text.rstrip("\n").split("\n")
    message = str(error).replace("at end of document", f"at line {len(lines)}, where the file ends")
    match = re.search(r"at line (\d+)", message)
    line = lines[min(int(match[1]), len(lines)) - 1] if match else ""
    if re.search("[\u2018\u2019\u201c\u201d\u201e]", line):
        return f"{message}. That line has typographic quotes; use plain ones."
    if line.lstrip().startswith("```"):
        return f"{message}. That line is a code fence; remove it, and the one that closes it."
    if "\u00a0" in line:
        return f"{message}. That line has a non-breaking space; use a plain one."
    return f"{message}."


def describe_error(error: ErrorDetails) -> str:
    """Names the key and never its value, which might be a passphrase."""
    key = "".join(
        f"[{part}]" if isinstance(part, int) else f".{shortened(part)}"
        for part in error["loc"]
        if part != "[key]"
    ).lstrip(".")
    if error["type"] == "extra_forbidden":
        return f"unknown key {key}; {_suggestion(key)}"
    if key == "version" and isinstance(error["input"], str):
        return f"version must be the number {ANSWERS_VERSION}, without quotes"
    if error["type"] == "missing" and key == "target":
        key = "target.disks"
    problem = _EXPECTED.get(error["type"]) or error["msg"].removeprefix("Value error, ").replace(
        "Input should be", "must be"
    )
    return f"{key} {problem}" if problem.startswith(("must", "is ")) else f"{key}: {problem}"


def answers_keys(model: type[BaseModel] = Answers, prefix: str = "") -> Iterator[str]:
    for name, field in model.model_fields.items():
        yield prefix + name
        if name == "tune":
            yield from answers_keys(Tuning, f"{prefix}{name}.PATH.")
        elif isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel):
            yield from answers_keys(field.annotation, f"{prefix}{name}.")


def _suggestion(key: str) -> str:
    table, _, name = key.lower().rpartition(".")
    if re.search("pass|secret", name):
        return "a passphrase never goes in this file, use --passphrase-file"

    def likeness(known: str) -> float:
        known_table, _, known_name = known.rpartition(".")
        return difflib.SequenceMatcher(None, name, known_name).ratio() + 0.2 * (
            known_table == table
        )

    return f"the nearest is {max(answers_keys(), key=likeness)}"


def save_answers(answers: Answers, path: str) -> None:
    try:
        content = tomli_w.dumps(answers.model_dump(exclude_none=True)).encode()
        write_named(str(Path(path).expanduser()), content, 0o666)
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
    text = read_text(path, "machine file", MAX_JSON_BYTES)
    try:
        return decode(Machine, text)
    except NewerVersion:
        raise BadInput(f"{path} was written by a newer zinstall. Use that version.") from None
    except ValueError as error:
        raise BadInput(
            f"{path} is damaged, or is not the output of `zinstall probe`: {error}. "
            "Record the machine again."
        ) from None
