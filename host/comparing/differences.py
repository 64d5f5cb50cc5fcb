"""What differs between runs, and when that makes comparing them unfair."""

from typing import Any

from host.runs.finished import Finished
from host.runs.run import PLAN
from host.tables import dotted
from testbed.links import Link
from testbed.settings import AIDED_LINKS

# By the first part of a setting's name. Others, such as a radio's address, change no result.
TOPICS = {
    "the data": ("data", "clips", "files"),
    "the model": ("model",),
    "the link": ("link", "parts"),
    "the channel": ("channel", "twin_channel"),
    "the radio": ("radio", "pluto", "virtual_pluto", "gnuradio"),
    "the background": ("background",),
    "what is promised": ("alpha", "delta", "promise"),
    "what is minimised": ("gamma", "events_per_hour"),
    "the method": ("method", "shortlist", "in_order", "like", "twin_samples"),
    "the number of samples": ("samples",),
}
TOPIC_OF = {key: topic for topic, keys in TOPICS.items() for key in keys}
DIGEST_LETTERS = 12


def differences(runs: list[Finished]) -> dict[str, list[Any]]:
    """Each run's value of every setting that is not the same in all."""
    settings = [_settings(run) for run in runs]
    names = dict.fromkeys(name for own in settings for name in own)
    values = {name: [own.get(name) for own in settings] for name in names}
    return {name: each for name, each in values.items() if any(own != each[0] for own in each)}


def unfairness(runs: list[Finished], differing: dict[str, list[Any]]) -> list[str]:
    """One topic may differ, since that is what a comparison is about."""
    topics = list(dict.fromkeys(TOPIC_OF[key] for name in differing if (key := _key(name)) in TOPIC_OF))
    reasons = {
        f"The runs differ in several things ({', '.join(topics)}), so no one of them explains their results.": (
            len(topics) > 1
        ),
        "The runs promise different things, and a looser promise saves energy. Compare energy only at equal loss.": (
            "what is promised" in topics
        ),
        "Only some of these links are given their timing and carrier, and start their receiver for nothing.": (
            len({run.certificate.link in AIDED_LINKS for run in runs}) > 1
        ),
        "The models' steps differ in length, so their energies are in different units.": "step_us"
        in differing,
        "The links' steps take different times on air, so their energies are in different units.": (
            len({Link.of(run.folder.model(), run.config.link).demodulator.step_chips() for run in runs}) > 1
        ),
        "Only the label link's sensor runs the decoder, which the receiver's energy does not show.": (
            len({run.certificate.link == "label" for run in runs}) > 1
        ),
        "Only some of these learned from earlier runs, whose frames are not counted.": (
            len({bool(run.config.like) for run in runs}) > 1
        ),
        "Some of these share their captures, so their errors are not independent.": (
            len(set(map(_captures, runs))) < len(runs)
        ),
        "An exploration is no certificate: its parts were tried on stored captures, which flatters the best.": any(
            run.certificate.exploration for run in runs
        ),
    }
    return [reason for reason, holds in reasons.items() if holds]


def _captures(run: Finished) -> str:
    """The digest of the plan that sent them."""
    return run.plan.explores.plan if run.plan.explores else run.folder.digest(PLAN)


def _settings(run: Finished) -> dict[str, Any]:
    """A model and a channel file are known by their contents, wherever they lay."""
    config, plan, certificate = run.config, run.plan, run.certificate
    limits = {own.name: own.limit for own in certificate.promises if not own.samples_needed}
    settings: dict[str, Any] = config.model_dump(mode="json", include={*TOPIC_OF, "seed"}) | {
        "model": plan.digests["model"][:DIGEST_LETTERS],
        "data": config.model_dump(include={"data"})["data"] or plan.data,
        "samples": plan.samples,
        **certificate.model_dump(include={"alpha", "gamma"}),  # A run may have been certified again.
        "promise": limits | {"people": plan.people and plan.people.covers},
        "events_per_hour": config.promise.events_per_hour,
        "step_us": run.folder.model().shape.step_us,
    }
    settings["channel"]["name"] = plan.digests["channel"][: 2 * DIGEST_LETTERS]
    return {name: value for name, value in dotted(settings) if _key(name) not in config.unread_tables}


def _key(name: str) -> str:
    return name.partition(".")[0]
