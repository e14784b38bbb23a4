"""The MLIR of the kernel that flags bad indices in a call of `grouped_matmul`.

Thread i checks group i and row i. As in `check_routing`, `gather` and `scatter` are checked only in
rows that have an expert, since the other rows store nothing. Elements of the index arrays have the
type i32, and positions in those arrays have the type index.
"""

from dataclasses import dataclass

from gemm_opt._ir import Builder, Indexed, MemRef, MemRefType, Scalar, arith, gpu, memref, scf
from gemm_opt._ops.experts.arguments import Arguments
from gemm_opt._ops.experts.index_flags import FAULTS
from gemm_opt._runtime.arrays import Array
from gemm_opt._runtime.chips import find_chip, has_dependent_launch
from gemm_opt._runtime.launch import Program

_THREADS_PER_BLOCK = 256


def _get_size(buffer: Indexed[MemRefType], loop: str) -> Scalar:
    return memref.dim(buffer.value, buffer.indices.index(loop))


@dataclass
class _Thread:
    """Emits the checks that one thread makes."""

    buffers: dict[str, Indexed[MemRefType]]
    # A word for each row of the result, initially zero. A thread sets the word of the row that
    # `scatter` names, and the word's old value tells whether another thread named that row too.
    claims: MemRef | None
    # The thread's position in the grid.
    i: Scalar
    # The number of rows, as an i32.
    rows: Scalar
    groups: int
    experts: int

    def _constant(self, number: int, dtype: str = "index") -> Scalar:
        return arith.constant(self.i.builder, number, dtype)

    def _load(self, name: str, position: Scalar) -> Scalar:
        return memref.load(self.buffers[name].value, position)

    def _flag_if(self, condition: Scalar, fault: str, element: Scalar) -> None:
        """Reports `element` and its position, in the format that `FAULTS` describes."""
        with scf.if_(condition):
            high = arith.shift_left(arith.cast(arith.add(self.i, 1), "i64"), 32)
            word = arith.or_(high, arith.cast(element, "i64", unsigned=True))
            slot = self._constant(list(FAULTS).index(fault))
            # Without the alignment LLVM stores two halves, and the host could read between them.
            memref.store(word, self.buffers["flags"].value, slot, alignment=8)

    def _flag_out_of_range(self, fault: str, element: Scalar, size: arith.Operand) -> None:
        """Flags an element that is not in [-1, size)."""
        self._flag_if(arith.compare("ugt", arith.add(element, 1), size), fault, element)

    def check_group(self) -> None:
        end = self._load("offsets", self.i)
        previous = self._load("offsets", arith.sub(arith.maximum(self.i, 1, unsigned=True), 1))
        start = arith.select(arith.compare("uge", self.i, 1), previous, 0)
        self._flag_if(arith.compare("sgt", end, self.rows), "offset_past_end", end)
        self._flag_if(arith.compare("slt", end, start), "offset_decreases", end)
        if "expert_ids" in self.buffers:
            self._flag_out_of_range("bad_expert", self._load("expert_ids", self.i), self.experts)

    def _has_expert(self) -> Scalar:
        """Whether row i has an expert. The loads stay in bounds even if the offsets decrease."""
        row = arith.cast(self.i, "i32")
        last_end = self._load("offsets", self._constant(self.groups - 1))
        is_in_group = arith.compare("slt", row, last_end)
        if "expert_ids" not in self.buffers:
            return is_in_group
        # An unrolled binary search. The row's group is among the `count` groups from `first` on.
        first, count = self._constant(0), self.groups
        while half := count // 2:
            is_past = arith.compare("sge", row, self._load("offsets", arith.add(first, half - 1)))
            first = arith.select(is_past, arith.add(first, half), first)
            count -= half
        return arith.and_(is_in_group, arith.compare("sge", self._load("expert_ids", first), 0))

    def check_row(self) -> None:
        # These loads come first so that their latency overlaps with the search in the offsets.
        source = self._load("gather", self.i) if "gather" in self.buffers else None
        target = self._load("scatter", self.i) if "scatter" in self.buffers else None
        with scf.if_(self._has_expert()):
            if source:
                source_rows = arith.cast(_get_size(self.buffers["a"], "t"), "i32")
                self._flag_out_of_range("bad_gather", source, source_rows)
            if target:
                self._flag_out_of_range("bad_scatter", target, self.rows)
                with scf.if_(arith.compare("ult", target, self.rows)):
                    self._claim_row(target)

    def _claim_row(self, row: Scalar) -> None:
        assert self.claims
        taken = self._constant(1, "i32")
        old = memref.atomic_rmw("assign", taken, self.claims, arith.cast(row, "index"))
        self._flag_if(arith.compare("eq", old, taken), "repeated_scatter", row)


def emit_index_check(
    builder: Builder, arguments: Arguments, arrays: dict[str, Array], takes_claims: bool
) -> None:
    """Launches the kernel. `arguments` must already hold `a` and the index arrays.

    The function gains an argument for the flags, and with `takes_claims` one for the zeroed scratch
    words that the check of `scatter` needs.
    """
    arguments.add(arrays["flags"], "f")
    claims = builder.add_argument(MemRefType("i32", (None,)), "claims") if takes_claims else None
    buffers, device = arguments.buffers, arrays["a"].device
    groups, experts = arrays["offsets"].shape[0], arrays["b"].shape[0]
    checks_rows = "gather" in buffers or "scatter" in buffers

    m = _get_size(buffers.get("gather", buffers["a"]), "m")
    rows = arith.cast(m, "i32")
    block_size = arith.constant(builder, _THREADS_PER_BLOCK)
    threads = arith.constant(builder, groups)
    if checks_rows:
        threads = arith.maximum(threads, m, unsigned=True)
    blocks = arith.div(arith.add(threads, _THREADS_PER_BLOCK - 1), block_size, unsigned=True)
    with gpu.launch(blocks, block_size) as (block_id, thread_id):
        if has_dependent_launch(find_chip(device.number if device.kind == "cuda" else None)):
            # The product's kernel can then run its prologue while the indices are checked.
            gpu.launch_dependents(builder)
        i = arith.add(arith.mul(block_id, block_size), thread_id)
        thread = _Thread(buffers, claims, i, rows, groups, experts)
        if checks_rows:
            with scf.if_(arith.compare("ult", i, m)):
                thread.check_row()
        with scf.if_(arith.compare("ult", i, groups)):
            thread.check_group()


def write_index_check(arrays: dict[str, Array]) -> Program:
    """The check alone, for a product with an empty result, which launches no kernel of its own.

    The program's result only serves as the scratch words, and is of no use to the caller.
    """
    builder = Builder("check_indices")
    arguments = Arguments(builder)
    arguments.add(arrays["a"], "tk" if "gather" in arrays else "mk")
    arguments.add_indices(arrays)
    emit_index_check(builder, arguments, arrays, takes_claims=True)
    # The result has at least one element, or this program would not be launched either.
    shape = (max(arrays.get("gather", arrays["a"]).shape[0], 1),)
    return Program(builder.finish(), arguments.arrays, shape, "i32", zeroed=True)
