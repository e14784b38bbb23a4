"""Writes kernels that move tiles through shared memory, and says what they must compute."""
# ruff: noqa: E501

import math
from dataclasses import dataclass

import numpy as np

DTYPES = {"i8": "i1", "i16": "i2", "f16": "f2", "i32": "i4", "f32": "f4", "i64": "i8", "f64": "f8"}


def strides_of(shape):
    return [
        math.prod(shape[i + 1 :]) if "?" not in shape[i + 1 :] else "?" for i in range(len(shape))
    ]


def listed(items):
    return ", ".join(map(str, items))


@dataclass(frozen=True)
class Kernel:
    """out = 2 * in from `start` on. Blocks split the first dimension, and loop over the others."""

    shape: tuple
    tile: tuple
    dtype: str = "f32"
    threads: tuple = (32, 2, 1)
    space: str = "#gpu.address_space<workgroup>"
    storage: str = "global"
    form: str = "launch"
    dynamic: bool = False
    # The first column, and what the tile's rows have beyond their data.
    start: int = 0
    padding: int = 0
    script: str = ""

    def memref(self, shape, strides=None, offset="?", shared=False):
        layout = f", strided<[{listed(strides)}], offset: {offset}>" if strides else ""
        return (
            f"memref<{'x'.join(map(str, shape))}x{self.dtype}{layout}{f', {self.space}' * shared}>"
        )

    def declarations(self, tile):
        """What the module, the kernel's header and its body need for the tile."""
        if self.storage == "global":
            return (
                f'memref.global "private" @tile : {tile}',
                "",
                f"%tile = memref.get_global @tile : {tile}",
            )
        if self.storage == "attribution":
            return "", f"workgroup(%tile : {tile})", ""
        raw = f"memref<?xi8, {self.space}>"
        return (
            "",
            "",
            f"%raw = gpu.dynamic_shared_memory : {raw}\n%tile = memref.view %raw[%c256][] : {raw} to {tile}",
        )

    def body(self, buffer, room):
        rank, last = len(self.shape), len(self.shape) - 1
        firsts = [0] * last + [self.start]
        lines = ["%block = gpu.block_id x", "%blocks = gpu.grid_dim x"]
        sizes = []
        for i, (size, side, first) in enumerate(zip(self.shape, self.tile, firsts, strict=True)):
            lines.append(f"%n{i} = memref.dim %in, %c{i} : {buffer}")
            lines.append(
                f"%from{i} = affine.apply affine_map<(b) -> (b * {side * (i == 0)} + {first})>(%block)"
            )
            lines.append(
                f"%by{i} = affine.apply affine_map<(b) -> ({'b * ' * (i == 0)}{side})>(%blocks)"
            )
            sizes.append(side if (size - first) % side == 0 and not self.dynamic else f"%s{i}")
        for i, side in enumerate(self.tile):
            lines.append(f"scf.for %i{i} = %from{i} to %n{i} step %by{i} {{")
            lines.append(f"%s{i} = affine.min affine_map<(i, n) -> ({side}, n - i)>(%i{i}, %n{i})")

        shape = [size if isinstance(size, int) else "?" for size in sizes]
        window = self.memref(shape, strides_of(["?"] * rank if self.dynamic else self.shape))
        tile, part = self.memref(room, shared=True), self.memref(shape, strides_of(room), 0, True)
        rest, at = (
            f"[{listed(sizes)}] [{listed([1] * rank)}]",
            listed(f"%i{i}" for i in range(rank)),
        )
        point = listed(f"%p#{i}" for i in range(rank))
        add = "addf" if self.dtype[0] == "f" else "addi"
        lines += [
            f"%source = memref.subview %in[{at}] {rest} : {buffer} to {window}",
            f"%target = memref.subview %out[{at}] {rest} : {buffer} to {window}",
            f"%part = memref.subview %tile[{listed([0] * rank)}] {rest} : {tile} to {part}",
            f"linalg.copy ins(%source : {window}) outs(%part : {part})",
            "%x = gpu.thread_id x\n%y = gpu.thread_id y\n%z = gpu.thread_id z",
            f"%thread = affine.linearize_index [%z, %y, %x] by ({listed(self.threads[::-1])}) : index",
            f"%threads = arith.constant {math.prod(self.threads)} : index",
            "%count0 = arith.constant 1 : index",
            *(f"%count{i + 1} = arith.muli %count{i}, %s{i} : index" for i in range(rank)),
            f"scf.for %e = %thread to %count{rank} step %threads {{",
            f"%p:{rank} = affine.delinearize_index %e into ({listed(f'%s{i}' for i in range(rank))}) : {listed(['index'] * rank)}",
            f"%v = memref.load %tile[{point}] : {tile}",
            f"%w = arith.{add} %v, %v : {self.dtype}",
            f"memref.store %w, %tile[{point}] : {tile}\n}}",
            f"linalg.copy ins(%part : {part}) outs(%target : {window})",
            "}" * rank,
        ]
        return "\n".join(lines)

    def mlir(self):
        buffer = self.memref(["?"] * len(self.shape) if self.dynamic else self.shape)
        room = [*self.tile[:-1], self.tile[-1] + self.padding]
        in_module, in_header, in_body = self.declarations(self.memref(room, shared=True))
        constants = "\n".join(
            f"%c{n} = arith.constant {n} : index"
            for n in sorted({0, 1, 2, 3, 4, 256, *self.threads})
        )
        x, y, z = (f"%c{n}" for n in self.threads)
        body = f"{in_body}\n{self.body(buffer, room)}"
        shared = "dynamic_shared_memory_size %bytes" * (self.storage == "dynamic")
        arguments = f"%in: {buffer}, %out: {buffer}"
        if self.form == "launch":
            launch = f"""gpu.launch blocks(%b0, %b1, %b2) in (%g0 = %c2, %g1 = %c1, %g2 = %c1)
                threads(%t0, %t1, %t2) in (%d0 = {x}, %d1 = {y}, %d2 = {z}) {shared} {in_header} {{
                {body}\ngpu.terminator\n}}"""
        else:
            in_module = f"""gpu.module @kernels {{ {in_module}
                gpu.func @double({arguments}) {in_header} kernel {{ {constants}\n{body}\ngpu.return }} }}"""
            launch = f"""gpu.launch_func @kernels::@double blocks in (%c2, %c1, %c1)
                threads in ({x}, {y}, {z}) {shared} args(%in : {buffer}, %out : {buffer})"""
        script = f"""module attributes {{transform.with_named_sequence}} {{
            transform.named_sequence @__transform_main(%root: !transform.any_op) {{
            %copies = transform.structured.match ops{{["linalg.copy"]}} in %root : (!transform.any_op) -> !transform.any_op
            %load, %store = transform.split_handle %copies : (!transform.any_op) -> (!transform.any_op, !transform.any_op)
            transform.gemm.copy_to_async %load {self.script} : !transform.any_op
            transform.yield }} }}"""
        return f"""module attributes {{gpu.container_module}} {{ {in_module}
            func.func @f({arguments}) {{ {constants}
            %bytes = arith.constant {256 + math.prod(room) * int(DTYPES[self.dtype][1])} : i32
            {launch}\nreturn }} {script if self.script else ""} }}"""

    def make_data(self):
        values = np.random.default_rng(0).integers(-60, 60, (2, *self.shape))
        source, expected = values.astype(DTYPES[self.dtype])
        inputs = [source, expected.copy()]
        expected[..., self.start :] = 2 * source[..., self.start :]
        return inputs, expected
