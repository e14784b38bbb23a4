"""`configure`, and the process-wide options that it sets."""

from collections.abc import Callable

CHIPS = ("sm_80", "sm_86", "sm_89", "sm_90a", "sm_100a", "sm_103a", "sm_120a")

# The current settings, as options of `gemmCompile`.
options: dict[str, str] = {}
# These empty the caches of plans, which depend on the options and on the results of tuning.
on_change: list[Callable[[], None]] = []


def forget_plans() -> None:
    for clear_cache in on_change:
        clear_cache()


def format_limits(max_sms: int | None, batch_invariant: bool) -> dict[str, str]:
    """Checks the two limits on schedules, and returns them as options of `gemmCompile`."""
    if max_sms is not None and not (type(max_sms) is int and 0 < max_sms < 2**31):
        raise ValueError(f"max_sms must be a positive integer under 2^31, not {max_sms!r}")
    limit = {"max_sms": str(max_sms)} if max_sms else {}
    return limit | ({"batch_invariant": "1"} if batch_invariant else {})


def configure(
    *, chip: str | None = None, max_sms: int | None = None, batch_invariant: bool = False
) -> None:
    """Sets options for all later products and convolutions, in all threads.

    An option that is left out returns to its default. `chip` replaces the GPU's own chip as the
    target, also for `compile` and the simulator. `max_sms` limits a kernel to that many SMs, which
    leaves the others to concurrent work. With `batch_invariant`, a row of the result has the same
    bits whatever the number of rows.
    """
    if chip is not None and chip not in CHIPS:
        raise ValueError(f"chip must be one of {', '.join(CHIPS)}, not {chip!r}")
    chosen = format_limits(max_sms, batch_invariant) | ({"chip": chip} if chip else {})
    options.clear()
    options.update(chosen)
    forget_plans()
