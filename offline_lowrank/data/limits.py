"""The largest dataset that is read."""

from offline_lowrank.errors import InputError

MAX_BYTES = 16 * 2**30


def check_size(declared_bytes: int, what: object) -> None:
    """Call before reading, with the size that the source declares."""
    if declared_bytes > MAX_BYTES:
        raise InputError(f"{what} declares {declared_bytes / 2**30:,.1f} GiB; the limit is {MAX_BYTES // 2**30} GiB.")
