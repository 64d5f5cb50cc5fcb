"""Workers of a Dask cluster. Dask itself moves a point elsewhere when its worker dies."""

from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from host.progress import log
from testbed.errors import BenchError, InputError

CONNECT_SECONDS = 10
WORKER_SECONDS = 600  # Long enough for a batch system to start one.


class ClusterWorkers:
    """The workers of the scheduler at `address`. They may come and go."""

    def __init__(self, address: str) -> None:
        try:
            import distributed
        except ImportError as error:
            raise InputError(
                "--scheduler needs Dask. Add the `dask` extra, or `pip install distributed`."
            ) from error
        self._address = address
        try:
            # A client would wait on an address that it cannot read, and then blame the network.
            distributed.comm.get_address_host_port(address)
            self._client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except ValueError as error:
            raise InputError(f"{address!r} is not a scheduler's address. Write tcp://HOST:PORT.") from error
        except OSError as error:
            raise BenchError(
                f"No Dask scheduler answers at {address}. Start one: `dask scheduler`."
            ) from error

    def names(self) -> list[str]:
        try:
            while not (names := list(self._client.nthreads())):
                log.info(f"Waiting for a worker. Start one with `dask worker {self._address}`.")
                self._client.wait_for_workers(1, WORKER_SECONDS)
        except Exception as error:  # Dask has no common base for the ways in which a cluster goes away.
            raise BenchError(
                f"The Dask scheduler at {self._address} is gone or has no workers. "
                "Bring it back and run the same command, which carries on."
            ) from error
        return names

    def submit(self, name: str, work: Callable[..., Any], *arguments: Any) -> Future[Any]:
        executor = self._client.get_executor(workers=[name], allow_other_workers=True, pure=False)
        return executor.submit(_with_scratch, work, *arguments)

    def close(self) -> None:
        self._client.close()


def _with_scratch(work: Callable[..., Any], *arguments: Any) -> Any:
    """Dask clears a worker's own folder, even one that was killed."""
    import distributed

    return work(*arguments, Path(distributed.get_worker().local_directory))
