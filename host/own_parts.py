"""Parts from outside the package. Only what the user names in this command is ever imported."""

import importlib
import inspect
import sys
from collections.abc import Collection, Mapping
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from host.files import expand_home
from testbed.errors import InputError
from testbed.links import ROLES
from testbed.parts import Equipment, Loss, Part
from testbed.protocols import Npu, Radio
from testbed.provenance import PartRecord

ENTRY_POINTS = "testbed.parts"
EQUIPMENT: dict[str, type] = {"radio": Radio, "npu": Npu}
OWN = "own"  # The `radio` or `npu` setting, where a part stands in.
RECEIVER_ROLES = "wake_up", "demodulator", "stop_rule", "score"


def gather_parts(settings: dict[str, Any], folder: Path, stored: Mapping[str, Any]) -> dict[str, Any]:
    """`settings` with every part that they name made, and under `parts`. Names are looked for in `folder` first.

    stored: a run's records of its parts. One that is named again without arguments gets those.
    """
    settings, parts = dict(settings), settings.get("parts", {})
    if not isinstance(parts, dict):
        raise InputError(f"parts must be a table, written [parts], but it is {parts!r}.")
    parts = dict(parts)
    for role in EQUIPMENT:
        if not isinstance(given := settings.get(role, ""), str) or ":" in given:
            parts[role] = given
    if isinstance(promise := settings.get("promise"), dict):
        parts |= {name: loss for name, loss in promise.items() if isinstance(loss, Loss)}
        settings["promise"] = {name: value for name, value in promise.items() if not isinstance(value, Loss)}
    made = {role: _made(role, given, folder, stored.get(role, {})) for role, given in parts.items()}
    return settings | dict.fromkeys(made.keys() & EQUIPMENT, OWN) | ({"parts": made} if made else {})


def require_sources(parts: Mapping[str, Part | PartRecord]) -> None:
    """Refuse a part that a run could not record, such as one that was typed at Python's prompt."""
    for part in parts.values():
        if isinstance(part, Part):
            PartRecord.of(part)


def require_same_parts(
    given: Mapping[str, Part | PartRecord], stored: Mapping[str, Part | PartRecord]
) -> None:
    """Refuse parts other than a run's own. Those that were not given again are still records."""
    for role, part in given.items():
        if isinstance(part, Part) and (role in stored or role not in EQUIPMENT):
            if role not in stored:
                raise InputError(
                    f"The run was made with no {role} of your own, and its thresholds are not those of "
                    f"{type(part).__name__}. Calibrate with that part, or try it with `testbed explore`."
                )
            if (record := PartRecord.of(part)).digest != stored[role].digest:  # type: ignore[union-attr]
                raise InputError(
                    f"The {role} {record} differs from the run's {stored[role]}, in its source or its arguments. "
                    "Restore it, or start a new run."
                )


def live_parts(parts: Mapping[str, Part | PartRecord], roles: Collection[str]) -> dict[str, Any]:
    """Those of `parts` that have these `roles`. One that is still only a run's record is asked for."""
    for role, part in parts.items():
        if role in roles and isinstance(part, PartRecord):
            raise InputError(
                f"This run has a {role} of its own, {part}, and a run never loads code by itself. "
                f"Name it again: --part {role}=FILE.py:{part.name}, or parts={{{role!r}: …}} in Python."
            )
    return {role: part for role, part in parts.items() if role in roles}


def own_losses(parts: Mapping[str, Part | PartRecord]) -> dict[str, Loss]:
    """A user's own promises, by name."""
    return live_parts(parts, list(filter(_is_promise, parts)))


def _is_promise(role: str) -> bool:
    return role not in ROLES and role not in EQUIPMENT


def _made(role: str, given: Any, folder: Path, stored: Mapping[str, Any]) -> Part:
    arguments = dict(given) if isinstance(given, dict) else {"use": given}
    part = arguments.pop("use", None)
    if isinstance(part, str):
        part = _load(part, folder)
    if isinstance(part, type):
        accepted = inspect.signature(part).parameters
        arguments = arguments or {
            name: x for name, x in stored.get("arguments", {}).items() if name in accepted
        }
        try:
            part = part(**arguments)
        except TypeError as error:
            raise InputError(f"Cannot make the {role} {part.__name__}: {error}.") from error
    elif arguments and part is not None:
        raise InputError(f"The {role} is already made, so it takes no {', '.join(arguments)}.")
    kinds = (Equipment, EQUIPMENT[role]) if role in EQUIPMENT else (ROLES.get(role, Loss),)
    if not all(isinstance(part, kind) for kind in kinds):
        roles = ", ".join([*ROLES, *EQUIPMENT])
        wanted = " that is also a ".join(f"{kind.__module__}.{kind.__name__}" for kind in kinds)
        raise InputError(
            f"{role} must be a {wanted}, but it is {given!r}."
            + f" The roles are {roles}." * _is_promise(role)
        )
    return part


def _load(reference: str, folder: Path) -> Any:
    """`module:Name`, `path/to/file.py:Name`, or the name of an entry point."""
    where, _, name = reference.rpartition(":")
    if not where:
        for entry in entry_points(group=ENTRY_POINTS, name=reference):
            return entry.load()
        raise InputError(f"No package offers a part {reference!r}. Write FILE.py:Name or module:Name.")
    file = (folder / expand_home(where if where.endswith(".py") else f"{where}.py")).resolve()
    if file.is_file():
        where = file.stem
        # So that it can import its neighbours, and a sweep's workers can import it.
        sys.path += [str(file.parent)] * (str(file.parent) not in sys.path)
    elif where.endswith(".py"):
        raise InputError(f"There is no file {file}, from which {reference} would come.")
    try:
        module = importlib.import_module(where)
    except Exception as error:
        raise InputError(f"Cannot import {reference}: {type(error).__name__}: {error}") from error
    if file.is_file() and Path(getattr(module, "__file__", None) or "").resolve() != file:
        raise InputError(f"Python already has a module called {where}. Rename {file}.")
    if not hasattr(module, name):
        raise InputError(f"{where} has nothing called {name}.")
    return getattr(module, name)
