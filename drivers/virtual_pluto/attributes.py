"""The Pluto's IIO devices: their channels and attributes, with ranges, and the XML that lists them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any
from xml.etree import ElementTree

PHY, DAC, ADC = "iio:device0", "iio:device2", "iio:device3"
NAMES = {PHY: "ad9361-phy", DAC: "cf-ad9361-dds-core-lpc", ADC: "cf-ad9361-lpc"}
GAIN_MODES = "manual fast_attack slow_attack hybrid"
LO_STEP_HZ = 80e6 / 8_388_593 / 4  # The synthesiser's reference, modulus and divider at 2.4 GHz.

_DTD = """<?xml version="1.0" encoding="utf-8"?><!DOCTYPE context [
<!ELEMENT context (device | context-attribute)*><!ELEMENT context-attribute EMPTY>
<!ELEMENT device (channel | attribute | debug-attribute)*><!ELEMENT channel (scan-element?, attribute*)>
<!ELEMENT attribute EMPTY><!ELEMENT scan-element EMPTY><!ELEMENT debug-attribute EMPTY>
<!ATTLIST context name CDATA #REQUIRED description CDATA #IMPLIED>
<!ATTLIST context-attribute name CDATA #REQUIRED value CDATA #REQUIRED>
<!ATTLIST device id CDATA #REQUIRED name CDATA #IMPLIED>
<!ATTLIST channel id CDATA #REQUIRED type (input|output) #REQUIRED name CDATA #IMPLIED>
<!ATTLIST scan-element index CDATA #REQUIRED format CDATA #REQUIRED>
<!ATTLIST attribute name CDATA #REQUIRED><!ATTLIST debug-attribute name CDATA #REQUIRED>]>"""


@dataclass(frozen=True)
class Attribute:
    """A view of the unit's value `key`. `take` parses what is written, and is None if nothing may be."""

    key: str
    initial: Any = None
    take: Callable[[str], Any] | None = None
    shown: str = "{}"


@dataclass(frozen=True)
class Group:
    """Attributes that share an address: a channel's, a device's own, or its debug attributes."""

    device: str
    scope: str  # As iiod names it: INPUT, OUTPUT, DEBUG, or nothing.
    channel: str
    attributes: dict[str, Attribute]
    name: str = ""
    scan: dict[str, str] = field(default_factory=dict)


def rx_gain_range(carrier: float) -> tuple[int, int]:
    """In dB. The driver loads another gain table up to 1.3 GHz. Its third, above 4 GHz, is out of tuning range."""
    return (-1, 73) if carrier <= 1.3e9 else (-3, 71)


def _within(low: float, high: float, step: float) -> Callable[[str], float]:
    def take(text: str) -> float:
        if not low <= (value := float(text.removesuffix("dB"))) <= high:
            raise ValueError(text)
        return round(value / step) * step + 0.0

    return take


def _one_of(words: str) -> Callable[[str], str]:
    return lambda text: words.split()[words.split().index(text)]


def _whole(key: str, initial: float, low: float, high: float, step: float = 1) -> Attribute:
    return Attribute(key, initial, _within(low, high, step), "{:.0f}")


def _fixed(text: str) -> Attribute:
    return Attribute(text, text)


def _bandwidth(key: str) -> Attribute:
    """The driver clamps this one, and refuses nothing."""
    return Attribute(key, 18_000_000, lambda text: min(max(int(text), 200_000), 20_000_000))


def _oscillator(channel: str, side: str, initial: float) -> Group:
    attributes = {
        "frequency": _whole(f"{side}_lo", initial, 325e6, 3.8e9, LO_STEP_HZ),
        "frequency_available": _fixed("[325000000 1 3800000000]"),
        "powerdown": _whole(f"{side}_lo_off", 0, 0, 1),
    }
    return Group(PHY, "OUTPUT", channel, attributes, f"{side.upper()}_LO")


def _transceiver(channels: int) -> list[Group]:
    fir = {"voltage_filter_fir_en": _whole("fir_on", 0, 0, 1)}
    shared = {
        "sampling_frequency": _whole("rate", 30_720_000, 520_833, 61_440_000),
        "sampling_frequency_available": _fixed("[2083333 1 61440000]"),
        "filter_fir_en": fir["voltage_filter_fir_en"],
    }
    own = {
        "filter_fir_config": Attribute("fir", "", str, "{:.40}"),
        "tx_path_rates": Attribute("path_rates"),
        "rx_path_rates": Attribute("path_rates"),
        "ensm_mode": Attribute("ensm", "fdd", _one_of("sleep wait alert fdd")),
        "calib_mode": Attribute("calibration", "auto", _one_of("auto manual tx_quad rf_dc_offs")),
        "xo_correction": _whole("crystal", 40_000_000, 39_992_000, 40_008_000),
    }
    groups = [
        Group(PHY, "", "", own),
        Group(PHY, "DEBUG", "", {"loopback": _whole("loopback", 0, 0, 2)}),
        Group(PHY, "INPUT", "out", fir),
        Group(PHY, "INPUT", "temp0", {"input": _fixed("38596")}),
        _oscillator("altvoltage0", "rx", 2.4e9),
        _oscillator("altvoltage1", "tx", 2.45e9),
    ]
    for n in range(channels):
        receive = {
            "gain_control_mode": Attribute(f"mode{n}", "slow_attack", _one_of(GAIN_MODES)),
            "gain_control_mode_available": _fixed(GAIN_MODES),
            "hardwaregain": Attribute(f"rx_gain{n}", 71, _within(-10, 73, 1), "{:.6f} dB"),
            "hardwaregain_available": Attribute("gain_range"),
            "rf_bandwidth": _bandwidth("rx_bandwidth"),
            "rf_port_select": Attribute("rx_port", "A_BALANCED", _one_of("A_BALANCED")),
            "rssi": Attribute(f"rssi{n}", 100.0, shown="{:.2f} dB"),
        } | {
            f"{name}_tracking_en": _whole(name, 1, 0, 1)
            for name in ("quadrature", "rf_dc_offset", "bb_dc_offset")
        }
        transmit = {
            "hardwaregain": Attribute(f"tx_gain{n}", -10, _within(-89.75, 0, 0.25), "{:.6f} dB"),
            "hardwaregain_available": _fixed("[-89.750000 0.250000 0.000000]"),
            "rf_bandwidth": _bandwidth("tx_bandwidth"),
            "rf_port_select": Attribute("tx_port", "A", _one_of("A")),
        }
        groups.append(Group(PHY, "INPUT", f"voltage{n}", shared | receive))
        groups.append(Group(PHY, "OUTPUT", f"voltage{n}", shared | transmit))
    return groups


def _cores(channels: int) -> list[Group]:
    groups = []
    for device, scope, bits in ((ADC, "INPUT", 12), (DAC, "OUTPUT", 16)):
        rates = {
            "sampling_frequency": Attribute("core_rate", take=int),
            "sampling_frequency_available": Attribute("core_rates"),
        }
        groups.append(Group(device, "DEBUG", "", {"direct_reg_access": Attribute("register", take=str)}))
        for n in range(2 * channels):
            scan = {"index": str(n), "format": f"le:S{bits}/16>>0"}
            groups.append(Group(device, scope, f"voltage{n}", rates, scan=scan))
    for n in range(4 * channels):
        tone = {
            "raw": _whole("dds_on", 1, 0, 1),
            "scale": Attribute(f"scale{n}", 0.0, _within(0, 1, 2**-14), "{:.6f}"),
            "frequency": _whole(f"frequency{n}", 1_000_000, 0, 30_720_000),
            "phase": _whole(f"phase{n}", 0 if n & 2 else 90_000, 0, 360_000),
        }
        groups.append(
            Group(DAC, "OUTPUT", f"altvoltage{n}", tone, f"TX{n // 4 + 1}_{'IIQQ'[n % 4]}_F{n % 2 + 1}")
        )
    return groups


def attribute_groups(channels: int) -> list[Group]:
    """Everything that a unit with this many channels each way shows."""
    return _transceiver(channels) + _cores(channels)


def context_xml(groups: list[Group], identity: dict[str, str]) -> str:
    """What iiod answers to PRINT."""
    add = ElementTree.SubElement
    context = ElementTree.Element("context", name="network", description="Virtual Pluto")
    for name, value in identity.items():
        add(context, "context-attribute", name=name, value=value)
    devices = {key: add(context, "device", id=key, name=name) for key, name in NAMES.items()}
    for group in groups:
        parent = devices[group.device]
        if group.channel:
            named = {"name": group.name} if group.name else {}
            parent = add(parent, "channel", named, id=group.channel, type=group.scope.lower())
        if group.scan:
            add(parent, "scan-element", group.scan)
        for name in group.attributes:
            add(parent, "debug-attribute" if group.scope == "DEBUG" else "attribute", name=name)
    return _DTD + ElementTree.tostring(context, encoding="unicode")
