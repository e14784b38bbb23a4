"""Choices that hold for every later call of the package's functions."""

from collections.abc import Callable

CHIPS = ("sm_80", "sm_86", "sm_89", "sm_90a")

# As options of the C API.
options: dict[str, str] = {}
# Each forgets what it has worked out from the options.
listeners: list[Callable[[], None]] = []


def spell(max_sms: int | None, batch_invariant: bool) -> dict[str, str]:
    if max_sms is not None and not (type(max_sms) is int and 0 < max_sms < 2**31):
        raise ValueError(f"max_sms must be a positive integer under 2^31, not {max_sms!r}")
    limit = {"max_sms": str(max_sms)} if max_sms else {}
    return limit | ({"batch_invariant": "1"} if batch_invariant else {})


def configure(
    *, chip: str | None = None, max_sms: int | None = None, batch_invariant: bool = False
) -> None:
    """Sets how later calls of `matmul` and its kin run, in all threads. What is left out is reset.

    `chip` is compiled for in place of the device's own, also by `compile` and the simulator.
    `max_sms` leaves the other multiprocessors to work that overlaps. With `batch_invariant`,
    a row of the result has the same bits whatever the number of rows.
    """
    if chip is not None and chip not in CHIPS:
        raise ValueError(f"chip must be one of {', '.join(CHIPS)}, not {chip!r}")
    chosen = spell(max_sms, batch_invariant) | ({"chip": chip} if chip else {})
    options.clear()
    options.update(chosen)
    for forget in listeners:
        forget()
