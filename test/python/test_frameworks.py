"""Arrays that come by DLPack."""

import numpy as np
import pytest
from harness import finish

import gemm_opt

A, B = (
    np.random.default_rng(0).integers(-3, 4, shape).astype("f2") for shape in [(300, 67), (67, 264)]
)


def test_numpy():
    out = np.empty((264, 300), "f4").T
    frozen = A.copy()
    frozen.flags.writeable = False
    assert gemm_opt.matmul(frozen, B, out=out, device="sim") is out
    np.testing.assert_array_equal(out, A @ B)
    assert gemm_opt.matmul(A, B, out_dtype=np.float32, device="sim").dtype == np.float32
    with pytest.raises(ValueError, match="b has a negative stride"):
        gemm_opt.matmul(A, B[::-1], device="sim")
    with pytest.raises(ValueError, match="out is read-only"):
        gemm_opt.matmul(A, B[:, :67], out=frozen, device="sim")
    with pytest.raises(TypeError, match="a must be an array that supports DLPack, not list"):
        gemm_opt.matmul([1.0], B, device="sim")


def test_jax(device):
    jax = pytest.importorskip("jax")
    place = jax.devices("cpu" if device == "sim" else "gpu")[0]
    a, b = (jax.device_put(x, place).astype("bfloat16") for x in (A, B))
    result = gemm_opt.matmul(a, b, out_dtype=jax.numpy.float32, device=device)
    assert isinstance(result, jax.Array)
    np.testing.assert_array_equal(result + 0, A @ B)
    with pytest.raises(ValueError, match="out is read-only"):
        gemm_opt.matmul(a, b, out=result, device=device)


@pytest.mark.gpu
def test_cupy():
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True):
        result = gemm_opt.matmul(cupy.asarray(A), cupy.asarray(B))
        np.testing.assert_array_equal(result.get(), A @ B)


def test_pytorch_is_optional(python):
    script = """
        import sys, numpy, gemm_opt
        x = numpy.ones((8, 8), "f2")
        print(gemm_opt.matmul(x, x, device="sim").sum(), "torch" in sys.modules)
    """
    assert finish(python(script)) == "512.0 False\n"
