"""From a bench file and options to a `Config`, or to one clear message."""

import difflib
import os
from pathlib import Path
from typing import Any, get_args

import tomli
from pydantic import ValidationError

import hw_configs
from host.config import Config
from host.files import expand_home
from host.own_parts import EQUIPMENT, OWN, gather_parts
from testbed.data.programs import ProgramData
from testbed.errors import InputError
from testbed.link.channel import NAMES as CHANNEL_NAMES
from testbed.networks.model import SHIPPED as SHIPPED_MODELS
from testbed.networks.model import Model, load_model
from testbed.networks.settings import GENERATED
from testbed.settings import ChannelSettings, Settings

CHANNEL_TABLES = ("channel", "twin_channel")
NAMED_TABLES = (*CHANNEL_TABLES, "link")  # A name alone may stand for these.
SENSOR_SETTINGS = {"frame_steps", "signal_steps", "noise_rate"}
MAX_FILE_BYTES = 1 << 20


def load_config(bench: str | Path | Config | None, options: dict[str, Any]) -> Config:
    """The settings of a shipped bench, a bench file or a `Config`, overridden by the `options` that are not None."""
    if isinstance(bench, Config):
        given = {name: _as_table(value) for name, value in bench if name in bench.model_fields_set}
        plain = {name: value for name, value in given.items() if name != "twin_channel"}
        # A twin that followed the channel must follow the options too.
        return override(plain if Config(**plain).twin_channel == bench.twin_channel else given, options)
    if bench is None:
        return override({}, options)
    return override(read_bench(bench), options, folder=Path(bench).parent)


def override(
    settings: dict[str, Any], options: dict[str, Any], stored: bool = False, folder: Path = Path()
) -> Config:
    """`settings` with `options` laid over them, key by key within a table.

    The parts that `settings` name are loaded from `folder`, unless they are a run's `stored` ones.
    """
    merged = dict(settings) if stored else gather_parts(settings, folder, {})
    options = {name: _as_table(value) for name, value in options.items() if value is not None}
    options = anchored(gather_parts(options, Path(), merged.get("parts", {}) if stored else {}), Path.cwd())
    if not isinstance(data := options.get("data"), str | ProgramData | None):
        options["data"] = ProgramData(data)
    if (snr := options.pop("snr", None)) is not None:
        options["channel"] = options.get("channel", {}) | {"snr_db": snr}
    if stored and (name := options.get("channel", {}).get("name")):
        merged["channel"] = _renamed(merged["channel"], name)
    if stored and "uri" in options and merged["rx_uri"] == merged["uri"]:  # One unit, at a new address.
        merged["rx_uri"] = None
    for role in EQUIPMENT.keys() & options.keys():
        merged["parts"] = {own: part for own, part in merged.get("parts", {}).items() if own != role}
    merged = merge_tables(merged, options)
    if merged.get("like") and not stored:  # A stored run without this key was not tested in order.
        merged.setdefault("in_order", True)
    if isinstance(link := merged.get("link", {}), dict) and not link.keys() >= SENSOR_SETTINGS:
        merged["link"] = _as_trained(merged.get("model")) | link
    try:
        config = Config.model_validate(merged)
    except ValidationError as error:
        raise InputError(_explain(error.errors()[0])) from error
    if config.radio != "pluto" and (options.get("uri") or options.get("rx_uri")):
        raise InputError(
            f"A URI names a Pluto, but the radio is {config.radio}. Add --radio pluto, or leave it out."
        )
    for role in EQUIPMENT:
        if getattr(config, role) == OWN and role not in config.parts:
            raise InputError(f"Name your own {role}, as FILE.py:Name or module:Name.")
    if snr is not None and not config.channel.add_noise:
        raise InputError(
            "This bench adds no noise, so --snr has none to set. Change its gains, or use --attenuate."
        )
    return config


def merge_tables(settings: dict[str, Any], options: dict[str, Any]) -> dict[str, Any]:
    """`settings | options`, but key by key within a table that both have."""
    return settings | {
        key: settings[key] | value
        if isinstance(value, dict) and isinstance(settings.get(key), dict)
        else value
        for key, value in options.items()
    }


def _as_table(value: Any) -> Any:
    """A group of settings means what the dict of its given keys would."""
    return value.model_dump(exclude_unset=True) if isinstance(value, Settings) else value


def _renamed(channel: dict[str, Any], name: str) -> dict[str, Any]:
    """A stored channel, without the defaults that came with a name other than this one."""
    before = ChannelSettings(name=channel["name"])
    defaults = {key: getattr(before, key) for key in ("paths", "scale_links")} if name != before.name else {}
    return {key: value for key, value in channel.items() if (key, value) not in defaults.items()}


def _as_trained(model: Any) -> dict[str, Any]:
    """What the sensor showed the model in training."""
    if isinstance(model, str) and (model in SHIPPED_MODELS or Path(model).is_file()):
        model = load_model(model)
    if not isinstance(model, Model):
        return {}
    trained = model.header.training.get("link", {})
    return {name: trained[name] for name in SENSOR_SETTINGS & trained.keys()}


def shipped_benches() -> dict[str, Path]:
    return {path.stem: path for path in sorted(Path(hw_configs.__file__).parent.glob("*.toml"))}


def read_bench(bench: str | Path) -> dict[str, Any]:
    """The tables of a shipped bench or a bench file, not yet checked."""
    shipped = shipped_benches()
    path = shipped.get(str(bench), Path(bench))
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path} is over the limit of {MAX_FILE_BYTES:,} bytes for a bench file.")
        return anchored(tomli.loads(path.read_text(encoding="utf-8-sig")), path.parent)
    except OSError as error:
        raise InputError(
            f"Cannot read the bench {str(bench)!r}: {error.strerror}. Choose {', '.join(shipped)}, or a TOML file."
        ) from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except tomli.TOMLDecodeError as error:
        line = error.doc.split("\n")[error.lineno - 1][:80]  # Its repr shows a no-break space for what it is.
        raise InputError(
            f"{path} is not valid TOML: {error}, in {line!r}. Text needs straight quotes, decimals need a point, "
            "and spaces must be plain ones."
        ) from error


def anchored(settings: dict[str, Any], folder: Path) -> dict[str, Any]:
    """`settings` with paths made absolute from `folder`, and a name expanded to its table."""

    def anchor(value: Any, names: Any = ()) -> Any:
        if not isinstance(value, str | Path) or not value:
            return value
        if str(value).lower() in names:
            return str(value).lower()
        return os.path.abspath(folder / expand_home(value))  # noqa: PTH100 - keeps links

    def with_recording(own: Any) -> Any:
        return (
            own | {"recording": anchor(own["recording"])}
            if isinstance(own, dict) and "recording" in own
            else own
        )

    settings = dict(settings)
    for key, names in (("data", ()), ("model", SHIPPED_MODELS)):
        if key in settings:
            settings[key] = anchor(settings[key], names)
    if isinstance(like := settings.get("like"), str | os.PathLike | list | tuple):
        runs = like if isinstance(like, list | tuple) else [like]
        settings["like"] = tuple(anchor(Path(own) if isinstance(own, os.PathLike) else own) for own in runs)
    if isinstance(nodes := settings.get("nodes"), dict) and "keys" in nodes:
        settings["nodes"] = nodes | {"keys": anchor(nodes["keys"])}
    if isinstance(promise := settings.get("promise"), dict) and "outliers" in promise:
        settings["promise"] = promise | {"outliers": anchor(promise["outliers"])}
    if isinstance(training := settings.get("training"), dict) and "outliers" in training:
        outliers = [anchor(name, GENERATED) for name in _listed(training["outliers"])]
        settings["training"] = training | {"outliers": outliers}
    if "background" in settings:
        settings["background"] = table = _background_table(settings["background"])
        if isinstance(table, dict) and "recordings" in table:
            settings["background"] = table | {"recordings": list(map(anchor, _listed(table["recordings"])))}
    for key in settings.keys() & NAMED_TABLES:
        settings[key] = table = (
            {"name": settings[key]} if isinstance(settings[key], str | Path) else settings[key]
        )
        if key in CHANNEL_TABLES and isinstance(table, dict) and "name" in table:
            settings[key] = table | {"name": anchor(table["name"], CHANNEL_NAMES)}
        if (
            key in CHANNEL_TABLES
            and isinstance(table, dict)
            and isinstance(table.get("interference"), list | tuple)
        ):
            settings[key] = settings[key] | {"interference": list(map(with_recording, table["interference"]))}
    return settings


def _listed(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [given]


def _background_table(given: Any) -> Any:
    """A number alone is exactly that scale, in silent frames too. Paths alone are recordings."""
    if isinstance(given, int | float):
        return {"scale": given, "spread": 1}
    return {"recordings": given} if isinstance(given, str | Path | list | tuple) else given


def setting_names(group: Any = Config, prefix: str = "") -> list[str]:
    """Every setting's dotted name, tables included."""
    names = []
    for name, field in group.model_fields.items():
        names.append(prefix + name)
        for kind in (field.annotation, *get_args(field.annotation)):
            if hasattr(kind, "model_fields") and name != "parts":
                names += setting_names(kind, f"{prefix}{name}.")
    return names


def _explain(problem: Any) -> str:
    known, place = setting_names(), [part for part in problem["loc"] if isinstance(part, str)]
    if place == ["sweep"]:
        return "A file with a [sweep] table is a grid. Run it with `testbed sweep`, or remove that table."
    if problem["type"] == "extra_forbidden":
        name = ".".join(place)
        misplaced = [other for other in known if other.split(".")[-1] == place[-1]]
        nearest = difflib.get_close_matches(name, misplaced or known, n=1, cutoff=0)[0]
        return f"There is no setting {name}. The nearest is {nearest}."
    while len(place) > 1 and ".".join(place) not in known:
        place.pop()  # The rest names a member of a union or a position in a list.
    name = ".".join(place)
    if problem["type"] == "missing":
        return f"The setting {name} is missing. Add it."
    if problem["type"] == "value_error":
        return f"In [{name}], {problem['ctx']['error']}."
    if problem["type"] == "model_type":
        return f"{name} must be a table, written [{name}], but it is {problem['input']!r}."
    return f"The setting {name} {problem['msg'].removeprefix('Input ')}, but it is {problem['input']!r}."
