"""The MLIR of the kernel that flags the bad indices of a call of `grouped_matmul`.

Thread i checks group i and row i. As in `check_routing`, `gather` and `scatter` matter only in
rows that have an expert, since the other rows store nothing.
"""

from collections.abc import Mapping

from gemm_opt._runtime.arrays import Array
from gemm_opt._runtime.chips import find_chip
from gemm_opt._ops.experts.index_flags import FAULTS
from gemm_opt._ops.matmul.program import Buffer

INDICES = ("offsets", "expert_ids", "gather", "scatter")
# The type of the scratch words, one for each row of the result, which start as zeros. A thread
# sets the word of the row that `scatter` names, and so sees whether another thread came first.
CLAIMS = "memref<?xi32>"
_THREADS = 256


class _Kernel:
    """Writes the kernel's body. Indices are i32, and positions have the type index."""

    def __init__(self, buffers: Mapping[str, Buffer]) -> None:
        self.buffers = buffers
        self.lines: list[str] = []

    def emit(self, op: str) -> str:
        self.lines.append(f"%check{len(self.lines)} = {op}")
        return f"%check{len(self.lines) - 1}"

    def constant(self, number: int, dtype: str = "index") -> str:
        return self.emit(f"arith.constant {number} : {dtype}")

    def compare(self, predicate: str, x: str, y: str, dtype: str = "i32") -> str:
        return self.emit(f"arith.cmpi {predicate}, {x}, {y} : {dtype}")

    def load(self, name: str, position: str) -> str:
        return self.emit(f"memref.load %{name}.buffer[{position}] : {self.buffers[name]}")

    def measure(self, name: str, loop: str) -> str:
        buffer = self.buffers[name]
        return self.emit(
            f"memref.dim %{name}.buffer, {self.constant(buffer.loops.index(loop))} : {buffer}"
        )

    def narrow(self, size: str) -> str:
        return self.emit(f"arith.index_cast {size} : index to i32")

    def begin_if(self, condition: str) -> None:
        self.lines.append(f"scf.if {condition} {{")

    def end_if(self) -> None:
        self.lines.append("}")

    def flag(self, fault: str, condition: str, i: str, value: str) -> None:
        self.begin_if(condition)
        ordinal = self.emit(f"arith.addi {i}, {self.constant(1)} : index")
        high = self.emit(f"arith.index_cast {ordinal} : index to i64")
        high = self.emit(f"arith.shli {high}, {self.constant(32, 'i64')} : i64")
        low = self.emit(f"arith.extui {value} : i32 to i64")
        word = self.emit(f"arith.ori {high}, {low} : i64")
        slot = self.constant(list(FAULTS).index(fault))
        # Without the alignment LLVM stores two halves, and the host could read between them.
        self.lines.append(
            f"memref.store {word}, %flags.buffer[{slot}] {{alignment = 8}}"
            f" : {self.buffers['flags']}"
        )
        self.end_if()

    def flag_outside(self, fault: str, i: str, value: str, size: str) -> None:
        """Flags a value that is not from -1 to below `size`."""
        shifted = self.emit(f"arith.addi {value}, {self.constant(1, 'i32')} : i32")
        self.flag(fault, self.compare("ugt", shifted, size), i, value)

    def check_group(self, i: str, rows: str, experts: int) -> None:
        one, end = self.constant(1), self.load("offsets", i)
        raised = self.emit(f"arith.maxui {i}, {one} : index")
        before = self.load("offsets", self.emit(f"arith.subi {raised}, {one} : index"))
        is_later = self.compare("uge", i, one, "index")
        start = self.emit(f"arith.select {is_later}, {before}, {self.constant(0, 'i32')} : i32")
        self.flag("overrun", self.compare("sgt", end, rows), i, end)
        self.flag("fall", self.compare("slt", end, start), i, end)
        if "expert_ids" in self.buffers:
            expert = self.load("expert_ids", i)
            self.flag_outside("expert", i, expert, self.constant(experts, "i32"))

    def has_expert(self, i: str, groups: int) -> str:
        """Whether row i has an expert. The loads stay in bounds even if the offsets fall."""
        row = self.narrow(i)
        is_grouped = self.compare("slt", row, self.load("offsets", self.constant(groups - 1)))
        if "expert_ids" not in self.buffers:
            return is_grouped
        # An unrolled binary search. The row's group is among the `count` groups from `first` on.
        first, count = self.constant(0), groups
        while half := count // 2:
            probe = self.emit(f"arith.addi {first}, {self.constant(half - 1)} : index")
            is_past = self.compare("sge", row, self.load("offsets", probe))
            upper = self.emit(f"arith.addi {first}, {self.constant(half)} : index")
            first = self.emit(f"arith.select {is_past}, {upper}, {first} : index")
            count -= half
        is_used = self.compare("sge", self.load("expert_ids", first), self.constant(0, "i32"))
        return self.emit(f"arith.andi {is_grouped}, {is_used} : i1")

    def check_row(self, i: str, rows: str, groups: int) -> None:
        # Loading these first lets their latency overlap that of the offsets.
        source, target = (
            self.load(name, i) if name in self.buffers else None for name in ("gather", "scatter")
        )
        self.begin_if(self.has_expert(i, groups))
        if source:
            self.flag_outside("source", i, source, self.narrow(self.measure("a", "t")))
        if target:
            self.flag_outside("target", i, target, rows)
            self.begin_if(self.compare("ult", target, rows))
            one = self.constant(1, "i32")
            place = self.emit(f"arith.index_cast {target} : i32 to index")
            claim = self.emit(
                f"memref.atomic_rmw assign {one}, %claims[{place}] : (i32, {CLAIMS}) -> i32"
            )
            self.flag("repeat", self.compare("eq", claim, one), i, target)
            self.end_if()
        self.end_if()


def write_launch(arrays: Mapping[str, Array], buffers: Mapping[str, Buffer]) -> list[str]:
    """The lines that launch the kernel, for the top of a function.

    The function has a parameter %<name>.buffer for `a`, `flags` and each array of indices, whose
    types `buffers` gives. With `scatter`, it also has %claims.
    """
    kernel, device = _Kernel(buffers), arrays["a"].device
    groups, experts = arrays["offsets"].shape[0], arrays["b"].shape[0]
    has_rows = "gather" in buffers or "scatter" in buffers
    m = kernel.measure("gather" if "gather" in buffers else "a", "m")
    rows, one, threads = kernel.narrow(m), kernel.constant(1), kernel.constant(_THREADS)
    work = kernel.constant(groups)
    if has_rows:
        work = kernel.emit(f"arith.maxui {work}, {m} : index")
    work = kernel.emit(f"arith.addi {work}, {kernel.constant(_THREADS - 1)} : index")
    blocks = kernel.emit(f"arith.divui {work}, {threads} : index")
    kernel.lines += [
        f"gpu.launch blocks(%bx, %by, %bz) in (%gx = {blocks}, %gy = {one}, %gz = {one})",
        f"    threads(%tx, %ty, %tz) in (%sx = {threads}, %sy = {one}, %sz = {one}) {{",
    ]
    if find_chip(device.number if device.kind == "cuda" else None) == "sm_90a":
        # The product's kernel is a dependent launch, so it can set itself up during the check.
        kernel.lines.append("nvvm.griddepcontrol launch_dependents")
    start = kernel.emit(f"arith.muli %bx, {threads} : index")
    i = kernel.emit(f"arith.addi {start}, %tx : index")
    if has_rows:
        kernel.begin_if(kernel.compare("ult", i, m, "index"))
        kernel.check_row(i, rows, groups)
        kernel.end_if()
    kernel.begin_if(kernel.compare("ult", i, kernel.constant(groups), "index"))
    kernel.check_group(i, rows, experts)
    kernel.end_if()
    return [*kernel.lines, "gpu.terminator", "}"]
