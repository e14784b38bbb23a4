import os
import subprocess
from pathlib import Path

import lit.formats

source = Path(__file__).parent
tools = Path(config.gemm_build, "bin")

config.name = "gemm-opt"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir", ".test"]
config.excludes = ["Inputs", "execution", "foreign", "python"]
config.test_source_root = str(source)
config.test_exec_root = os.path.join(config.gemm_build, "test")

config.environment["PATH"] = os.pathsep.join([str(tools), config.llvm_tools, os.environ["PATH"]])
for name in ("CUDA_HOME", "GEMM_PTXAS", "GEMM_LIBDEVICE"):
    if name in os.environ:
        config.environment[name] = os.environ[name]
config.substitutions.append(("%examples", str(source.parent / "examples")))
config.substitutions.append(("%inputs", str(source / "Inputs")))
config.substitutions.append(("%libs", os.path.join(config.gemm_build, "lib")))
config.substitutions.append(("%llvm_libs", str(Path(config.llvm_tools).with_name("lib"))))
if Path(config.gemm_build, "lib/libGemmPlugin.so").exists():
    config.available_features.add("plugin")

probe = [tools / "gemm-run", source.parent / "examples/matmul_memref.mlir", "--device=gpu"]
if subprocess.run(probe, capture_output=True).returncode == 0:
    config.available_features.add("gpu")
