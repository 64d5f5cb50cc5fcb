"""`testbed node --make-keys`: CURVE keys for a controller and its nodes."""

import shutil
from pathlib import Path

import zmq.auth

from testbed.errors import InputError


def make_keys(folder: str | Path) -> tuple[Path, Path]:
    """Write new keys, and return two folders: one stays with the controller, and one goes to each node.

    Each holds that end's secret key, which only this user can read, and the other end's public key.
    """
    controller, node = Path(folder, "controller"), Path(folder, "node")
    if controller.exists() or node.exists():
        raise InputError(f"{folder} already holds keys. Choose another folder, or remove them first.")
    try:
        for own in (controller, node):
            own.mkdir(mode=0o700, parents=True)
            (own / f"{own.name}.key_secret").touch(mode=0o600)  # Private before it holds anything.
        for own, other in ((controller, node), (node, controller)):
            shutil.move(zmq.auth.create_certificates(own, own.name)[0], other)
    except OSError as error:
        raise InputError(
            f"Cannot write keys in {folder}: {error.strerror}. Choose another folder."
        ) from error
    return controller, node
