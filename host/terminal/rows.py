"""The layout of a summary."""

import textwrap

WIDTH, MARGIN = 100, 12


def titled_rows(*rows: tuple[str, str]) -> str:
    """Sentences are wrapped. Commands and paths are not, so that they can be copied."""
    wrapper = textwrap.TextWrapper(WIDTH - MARGIN, break_long_words=False, break_on_hyphens=False)
    bodies = (wrapper.wrap(text) if text.endswith(".") else [text] for _, text in rows)
    return "\n".join(
        f"{title} ".ljust(MARGIN) + ("\n" + " " * MARGIN).join(body)
        for (title, _), body in zip(rows, bodies, strict=True)
    )
