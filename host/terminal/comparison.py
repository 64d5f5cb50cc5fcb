"""What `testbed compare` prints."""

from collections.abc import Sequence

from host.commands.compare import Comparison
from host.comparing.rows import HEADER
from host.terminal.rows import titled_rows


def summarise_comparison(result: Comparison) -> str:
    differing = [
        [name, *("-" if value is None else str(value) for value in values)]
        for name, values in result.differences.items()
    ]
    return "\n\n".join(
        [
            _aligned([HEADER, *(row.cells() for row in result.rows)]),
            _aligned([["What differs", *(row.run for row in result.rows)], *differing])
            if differing
            else "No setting differs.",
            titled_rows(
                ("Measured", " ".join(result.notes)),
                *(("Warning", warning) for warning in result.warnings),
                *(("Stored", str(file)) for file in result.files),
            ),
        ]
    )


def _aligned(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
