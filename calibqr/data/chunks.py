"""Cutting rows into chunks, so that memory stays bounded."""

from collections.abc import Iterator

_CHUNK_ROWS, _CHUNK_CELLS = 16_384, 4_000_000


def chunks(rows: int, width: int = 1) -> Iterator[slice]:
    """Cut `rows` rows of `width` numbers into slices of bounded size; no rows give one slice."""
    size = max(1, min(_CHUNK_ROWS, _CHUNK_CELLS // max(width, 1)))
    return (slice(start, min(start + size, rows)) for start in range(0, max(rows, 1), size))
