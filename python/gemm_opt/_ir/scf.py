"""The scf dialect."""

import contextlib
from collections.abc import Iterator

from gemm_opt._ir.builder import Scalar, check_type, format_region


@contextlib.contextmanager
def if_(condition: Scalar) -> Iterator[None]:
    """The ops that are emitted inside the `with` statement run only if `condition` holds."""
    check_type("scf.if", condition, "i1")
    with condition.builder.region() as block:
        yield
    condition.builder.emit(f"scf.if {condition} {format_region(block)}", [condition])
