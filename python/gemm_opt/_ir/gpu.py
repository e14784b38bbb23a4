"""Kernels that are written out thread by thread, in the gpu and nvvm dialects."""

import contextlib
from collections.abc import Iterator

from gemm_opt._ir import arith
from gemm_opt._ir.builder import Builder, Scalar, check_indices, format_names, format_region


@contextlib.contextmanager
def launch(blocks: Scalar, threads: Scalar) -> Iterator[tuple[Scalar, Scalar]]:
    """A one-dimensional `gpu.launch`. It gives the block's id, and the thread's in that block."""
    check_indices("gpu.launch", [blocks, threads], 2)
    builder = blocks.builder
    one = arith.constant(builder, 1)
    with builder.region() as body:
        # The op declares its region's arguments in its own syntax, and not in a block label.
        block_ids, thread_ids, grid_sizes, block_sizes = (
            [builder.make_value("index", body) for _ in "xyz"] for _ in range(4)
        )
        yield block_ids[0], thread_ids[0]
        builder.emit("gpu.terminator")

    def format_level(ids: list[Scalar], sizes: list[Scalar], count: Scalar) -> str:
        x, y, z = sizes
        return f"({format_names(ids)}) in ({x} = {count}, {y} = {one}, {z} = {one})"

    builder.emit(
        f"gpu.launch blocks{format_level(block_ids, grid_sizes, blocks)}\n"
        f"    threads{format_level(thread_ids, block_sizes, threads)} {format_region(body)}",
        [blocks, threads, one],
    )


def launch_dependents(builder: Builder) -> None:
    """Lets the next kernel start early, if that kernel uses programmatic dependent launch."""
    builder.emit("nvvm.griddepcontrol launch_dependents")
