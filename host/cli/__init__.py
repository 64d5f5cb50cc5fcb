"""The `testbed` command. Commands import their work when they run, so that `--help` is instant."""

import atexit
import errno
import gc
import importlib
import keyword
import logging
import pkgutil
import sys
from typing import Any

import click

from host.interrupts import interruptible
from testbed.errors import Error, InputError

FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130
DISK_FULL = errno.ENOSPC, errno.EDQUOT, errno.EFBIG
BAD_PATH = errno.EACCES, errno.EROFS, errno.ENAMETOOLONG


class _Commands(click.Group):
    """Each module here, `options` apart, holds the command of its own name."""

    def list_commands(self, context: click.Context) -> list[str]:
        return [
            module.name.rstrip("_").replace("_", "-")
            for module in pkgutil.iter_modules(__path__)
            if module.name != "options"
        ]

    def get_command(self, context: click.Context, name: str) -> click.Command | None:
        if name not in self.list_commands(context):
            return None
        module = name.replace("-", "_") + "_" * keyword.iskeyword(name)
        return getattr(importlib.import_module(f"{__name__}.{module}"), module)

    def invoke(self, context: click.Context) -> Any:
        try:
            with interruptible():
                return super().invoke(context)
        except Error as error:
            click.echo(f"Error: {error}", err=True)
            sys.exit(BAD_INPUT if isinstance(error, InputError) else FAILED)
        except OSError as error:
            if error.errno in BAD_PATH and error.filename:
                click.echo(f"Error: Cannot use {error.filename}: {error.strerror}.", err=True)
                sys.exit(BAD_INPUT)
            # Libraries write too: caches, temporary files and standard output.
            if error.errno not in DISK_FULL:
                raise
            place = error.filename or "a cache, a temporary file or the output"
            click.echo(
                f"Error: Cannot write {place}: {error.strerror}. Make room, and run this again.", err=True
            )
            sys.exit(FAILED)
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
            sys.exit(INTERRUPTED)


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        click.echo(record.getMessage(), err=True)


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="neurocomm-testbed")
def main() -> None:
    """Certify the thresholds of a neuromorphic wireless link, with a digital twin and a test on air.

    Exit status: 0 done, 1 the bench or the run failed, 2 bad input, 3 nothing could be certified,
    4 the monitor raised its drift alarm.
    """
    # Numba and Matplotlib make so many objects that searching them for garbage would add a second to a command.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    log = logging.getLogger("testbed")
    log.setLevel(logging.INFO)
    log.handlers = [_Messages()]
