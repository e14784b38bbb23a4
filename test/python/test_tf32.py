"""When `matmul` multiplies float32 operands as tf32."""

import pytest
import torch
from products import place
from switching import WIDTH, switch

import gemm_opt

# tf32 keeps 11 bits, and so reads this number as 1.
FINE = 1 + 2.0**-14


@pytest.fixture(autouse=True)
def set_up(configure):
    # Otherwise such small products would run on plain FMAs, which keep all bits.
    configure(batch_invariant=True)
    yield
    torch.set_float32_matmul_precision("highest")


def make_operands(device):
    fine = torch.full((WIDTH, WIDTH), FINE, device=place(device))
    return fine, torch.eye(WIDTH, device=place(device))


def is_tf32(y):
    assert (y == 1).all() or (y == FINE).all()
    return bool((y == 1).all())


@pytest.mark.parametrize("precision", ["highest", "high", "medium"])
@pytest.mark.parametrize("tf32", [None, True, False])
def test_keyword_and_setting(device, precision, tf32):
    torch.set_float32_matmul_precision(precision)
    expected = precision != "highest" if tf32 is None else tf32
    (fine, eye), options = make_operands(device), {"tf32": tf32, "device": device}
    assert is_tf32(gemm_opt.matmul(fine, eye, **options)) == expected
    assert is_tf32(gemm_opt.matmul(fine, eye, out=torch.empty_like(eye), **options)) == expected
    y = gemm_opt.matmul(fine.requires_grad_(), eye.T, **options)
    assert is_tf32(y) == is_tf32(torch.autograd.grad(y, fine, fine.detach())[0]) == expected


def test_switched_layer_follows_the_newer_setting(device):
    fine, eye = make_operands(device)
    layer = switch(torch.nn.Linear(WIDTH, WIDTH, bias=False), device)
    layer.weight = torch.nn.Parameter(eye)
    for precision in "tf32", "ieee":
        torch.backends.cuda.matmul.fp32_precision = precision
        assert is_tf32(layer(fine)) == (precision == "tf32")


def test_other_arrays_need_the_keyword():
    torch.set_float32_matmul_precision("high")
    fine, eye = (x.numpy() for x in make_operands("sim"))
    assert not is_tf32(gemm_opt.matmul(fine, eye, device="sim"))
    assert is_tf32(gemm_opt.matmul(fine, eye, tf32=True, device="sim"))
    with pytest.raises(TypeError, match="tf32 must be True, False or None"):
        gemm_opt.matmul(fine, eye, tf32="high", device="sim")
