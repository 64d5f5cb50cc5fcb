"""CURVE keys, in ZeroMQ's certificate files: a folder for the controller, and one for its nodes."""

from dataclasses import dataclass
from pathlib import Path

import zmq
import zmq.auth

from testbed.errors import InputError


@dataclass(frozen=True)
class Keys:
    """One end's own pair, and the public keys of those that it trusts."""

    public: bytes
    secret: bytes
    trusted: tuple[bytes, ...]


def load_keys(folder: str | Path, end: str) -> Keys:
    """A controller trusts `node.key`. A node trusts every `*.key` in its folder."""
    own = Path(folder, f"{end}.key_secret")
    others = sorted(Path(folder).glob("*.key" if end == "node" else "node.key"))
    advice = f"Give the folder named {end} that `testbed node --make-keys` wrote."
    try:
        if own.stat().st_mode & 0o077:
            raise InputError(f"Other users have access to {own}. Run: chmod 600 {own}")
        public, secret = zmq.auth.load_certificate(own)
        trusted = tuple(zmq.auth.load_certificate(file)[0] for file in others)
        # `curve_public` also refuses what is not Z85.
        if not (secret and all(len(key) == 40 and zmq.curve_public(key) for key in (secret, *trusted))):
            raise ValueError
        if zmq.curve_public(secret) != public:
            raise ValueError
    except OSError as error:
        raise InputError(f"Cannot read {error.filename or folder}: {error.strerror}. {advice}") from error
    except (ValueError, IndexError, zmq.ZMQError) as error:
        raise InputError(f"A key in {folder} is damaged. {advice}") from error
    if not trusted:
        raise InputError(f"{folder} holds no public key of the other end. {advice}")
    return Keys(public, secret, trusted)
