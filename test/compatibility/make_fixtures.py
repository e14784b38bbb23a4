"""Stores one of everything that a release documents, prints or saves, for test_release.py.

    python test/compatibility/make_fixtures.py CHECKOUT BUILD test/compatibility/Inputs/0.1.0

CHECKOUT is the release's source, and BUILD is its build folder. Inputs/0.1.0 was made by commit
0c18399 on x86-64. Users hold files like these, so a test that fails on one has found a fault in
today's code. Never edit a fixture or make it again with a later build.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

EXAMPLES = [
    "conv_padded",
    "generic_transposed_square",
    "grouped",
    "linear_bias_relu_dynamic",
    "matmul_memref",
    "pipelined_copy",
    "scaled",
]
# Variations of matmul_memref.mlir, whose default schedules have steps that no example needs.
VARIATIONS = {
    "matmul_f32": {"384": "72", "520": "88", "f16": "f32"},
    "matmul_thin": {"384": "8", "520": "136", "320": "4096"},
    "matmul_unaligned": {"384": "259", "520": "250", "320": "66"},
}
# The programs whose default schedule is printed, for each chip.
PRINTED = {
    "sm_90a": [
        "conv_padded",
        "grouped",
        "linear_bias_relu_dynamic",
        "matmul_memref",
        "scaled",
        *VARIATIONS,
    ],
    "sm_80": ["linear_bias_relu_dynamic", "matmul_memref", "matmul_thin"],
}
# Documented steps and options that no printed schedule has, as arguments of the release's own
# test class `Schedule`.
SMALL_TILE = {"tile": (64, 128, 64), "warpgroups": 1, "cluster": None}
WRITTEN = {
    "grid": {"scheduler": "grid", "order": "columns", "swizzle": 64, "whole": True},
    "in_cluster": SMALL_TILE | {"scheduler": "split_k<parts = 2, in_cluster = true>"},
    "ping_pong": SMALL_TILE | {"ping_pong": True},
    "stream_k": {"scheduler": "stream_k", "order": "hilbert", "registers": (40, 232)},
}


def store_programs(checkout, folder):
    folder.mkdir()
    for name in EXAMPLES:
        shutil.copy(checkout / f"examples/{name}.mlir", folder)
    for name, changes in VARIATIONS.items():
        text = (folder / "matmul_memref.mlir").read_text()
        for old, new in changes.items():
            text = text.replace(old, new)
        (folder / f"{name}.mlir").write_text(text)


def store_tool_output(build, folder):
    def run(tool, *arguments):
        # Relative paths keep the checkout's location out of the fixtures.
        return subprocess.check_output([build / "bin" / tool, *arguments], cwd=folder, text=True)

    for name in ("printed", "lowered"):
        (folder / name).mkdir()
    for chip, names in PRINTED.items():
        for name in names:
            text = run(
                "gemm-compile", f"programs/{name}.mlir", f"--chip={chip}", "--print-schedule"
            )
            (folder / f"printed/{name}.{chip}.mlir").write_text(text)
    matmul = "programs/matmul_memref.mlir"
    run("gemm-opt", matmul, "--gemm-apply-schedule", "-o", "lowered/ring.mlir")
    for level in ("nvgpu", "nvvm"):
        run("gemm-opt", matmul, f"--gemm-to-{level}", "-o", f"lowered/{level}.mlir")
    run("gemm-run", matmul, "--device=sim", "--tune=tuned.mlir", "--tune-seconds=1")
    run("gemm-compile", matmul, "--emit=object", "-o", "matmul.o")


def store_written_schedules(checkout, build, folder):
    sys.path.insert(0, str(checkout / "test/execution"))
    from harness import Schedule

    (folder / "written").mkdir()
    for name, options in WRITTEN.items():
        path = folder / f"written/{name}.mlir"
        path.write_text(Schedule(**options).mlir() + "\n")
        check = [build / "bin/gemm-run", "--device=sim", "--check", f"--schedule={path}"]
        subprocess.run([*check, folder / "programs/matmul_memref.mlir"], check=True)


def store_python_output(checkout, build, folder):
    os.environ["GEMM_OPT_HOME"] = str(build)
    sys.path.insert(0, str(checkout / "python"))
    import torch

    import gemm_opt

    module = gemm_opt.compile((folder / "programs/matmul_memref.mlir").read_text(), chip="sm_90a")
    (folder / "module.json").write_text(module._handle.get_text("saved"))

    torch.manual_seed(0)
    packed = gemm_opt.quantize_int4(torch.randn(16, 64), 32, dtype=torch.float16)
    torch.save(packed.state_dict(), folder / "int4_state_dict.pt")
    torch.save(packed, folder / "int4_pickle.pt")
    torch.save(packed.dequantize(), folder / "int4_dequantized.pt")
    model = torch.nn.Sequential(torch.nn.Linear(16, 8, dtype=torch.float16))
    torch.save(gemm_opt.switch_linears(model, device="sim"), folder / "switched_model.pt")


def main():
    checkout, build, folder = (Path(argument).resolve() for argument in sys.argv[1:])
    folder.mkdir(parents=True)
    store_programs(checkout, folder / "programs")
    shutil.copytree(checkout / "examples/schedules", folder / "ladder")
    store_tool_output(build, folder)
    store_written_schedules(checkout, build, folder)
    store_python_output(checkout, build, folder)


if __name__ == "__main__":
    main()
