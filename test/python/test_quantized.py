"""Products with weights in each quantised format, and with quantised activations."""

import pickle

import pytest
import torch
from products import (
    E4M3,
    compute_rows,
    expect_close,
    expect_exact,
    indices,
    integers,
    place,
    powers,
)
from torch.nn import functional

import gemm_opt
from gemm_opt import (
    Int4Weight,
    QuantizedWeight,
    quantize_activations,
    quantize_weight,
    quantized_matmul,
)

N, K = 64, 256
BF16 = torch.bfloat16
# For each form, the options of `quantize_weight` and the relative error on normal weights.
FORMS = {
    "int4": ({"format": "int4"}, 0.11),
    "int4-symmetric": ({"format": "int4", "group_size": 16, "symmetric": True}, 0.1),
    "int4-row": ({"format": "int4", "group_size": -1}, 0.12),
    "int8": ({"format": "int8"}, 0.008),
    "int8-groups": ({"format": "int8", "group_size": 64}, 0.008),
    "fp8": ({"format": "fp8"}, 0.03),
    "fp8-groups": ({"format": "fp8", "group_size": 128}, 0.03),
    "mxfp4": ({"format": "mxfp4"}, 0.12),
    "nvfp4": ({"format": "nvfp4"}, 0.1),
}


def draw(device, *shape, dtype=BF16):
    return torch.randn(shape, device=place(device)).to(dtype)


def make(device, form, *experts, dtype=BF16):
    return quantize_weight(draw(device, *experts, N, K, dtype=dtype), **FORMS[form][0])


def measure_error(actual, expected):
    return float((actual.double() - expected.double()).norm() / expected.double().norm())


@pytest.mark.parametrize("form", FORMS)
def test_rounding(form):
    (options, error), weight = FORMS[form], torch.randn(N, K)
    weight[0] = 0
    packed = quantize_weight(weight, **options)
    assert packed.shape == (N, K)
    assert measure_error(packed.dequantize(), weight) < error
    assert not packed.dequantize()[0].any()
    weight[1, 1] = torch.inf
    with pytest.raises(ValueError, match="not finite"):
        quantize_weight(weight, **options)


def test_fp4_ties_go_to_even_codes():
    weight = torch.zeros(1, 32)
    weight[0, :9] = torch.tensor([0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5, -5.1, 6.9])
    assert quantize_weight(weight, "mxfp4").dequantize()[0, :9].tolist() == [
        *(0, 1, 1, 2, 2, 4, 4, -6, 6)
    ]


@pytest.mark.parametrize(
    ("form", "dtype"), [*((x, BF16) for x in FORMS), ("mxfp4", torch.half), ("fp8", torch.half)]
)
def test_kernel_rounds_as_dequantize_does(device, form, dtype):
    packed = make(device, form, dtype=dtype)
    identity = torch.eye(K, dtype=dtype, device=place(device))
    y = quantized_matmul(identity.view(2, -1, K), packed, device=device)
    expect_exact(y, packed.dequantize(dtype).T.unflatten(0, (2, -1)))


@pytest.mark.parametrize("code_type", ["int4", "int8"])
@pytest.mark.parametrize(
    ("k", "size", "is_permuted"),
    [
        (96, 48, False),
        (96, 96, False),
        (96, 24, False),
        (80, 32, False),
        (96, 32, True),
        (5, 1, True),
    ],
)
def test_any_groups(code_type, k, size, is_permuted):
    groups = (torch.randperm(k) if is_permuted else torch.arange(k)) // size
    count = int(groups.max()) + 1
    codes, zeros = (torch.randint(16, x, dtype=torch.int8) for x in [(N, k), (count, N)])
    scales = powers("sim", count, N).half()
    layout = {"g_idx": groups} if is_permuted else {"group_size": size}
    packed = QuantizedWeight.from_codes(code_type, codes, scales, zeros, **layout)
    expect_exact(packed.dequantize(), (codes - zeros[groups].T) * scales[groups].T)


def test_act_order_with_padding(device):
    codes, zeros = torch.randint(16, (K // 2, N)), torch.randint(16, (16, N))
    scales, groups = powers("sim", 16, N).half(), torch.randperm(K // 2) // 8
    shifts = 4 * torch.arange(8)
    qweight = (codes.view(-1, 8, N) << shifts[:, None]).sum(1).int()
    qzeros = (zeros.view(16, -1, 8) << shifts).sum(2).int()
    packed = Int4Weight.from_gptq(qweight, qzeros, scales, groups, checkpoint_format="gptq_v2")
    assert (packed.shape, int(packed.state_dict()["version"])) == ((N, K // 2), 2)
    packed = pickle.loads(pickle.dumps(packed)).to(place(device))
    a = integers(device, 3, K // 2, dtype=torch.half)
    weight = ((codes - zeros[groups]) * scales[groups].double()).to(a.device)
    expect_exact(gemm_opt.int4_matmul(a, packed, device=device), a.double() @ weight)
    with pytest.raises(ValueError, match="must have rows of 128"):
        gemm_opt.int4_matmul(torch.cat([a, a], 1), packed, device=device)


@pytest.mark.parametrize(("form", "block"), [("fp8", None), ("fp8-groups", 128), ("int8", None)])
def test_quantized_activations(device, form, block):
    packed, a = make(device, form), draw(device, 2, 3, K)
    a[0, 0] = 0
    codes, scales = quantize_activations(a, packed.code_type, block, device=device)
    assert (codes.shape, scales.shape) == (a.shape, (2, 3, K // (block or K)))
    rounded = codes.double() * scales.repeat_interleave(block or K, -1)
    assert measure_error(rounded, a) < FORMS[form][1] * 1.2
    expected = rounded @ packed.dequantize().double().T
    expect_close(quantized_matmul(a, packed, quantize_activations=True, device=device), expected)
    # With a block, these scales are bfloat16.
    of_weight = packed.scales if block else packed.row_scales
    y = gemm_opt.scaled_matmul(codes, packed.codes.T, scales, of_weight, device=device)
    expect_close(y, expected)


def test_e8m0_scales(device):
    a, b = integers(device, 5, K, dtype=E4M3), integers(device, N, K, dtype=E4M3)
    of_a, of_b = powers(device, 5, 2), powers(device, 1, N)
    narrow = (x.to(torch.float8_e8m0fnu) for x in (of_a, of_b))
    y = gemm_opt.scaled_matmul(a, b.T, *narrow, device=device)
    expect_exact(y, (a.double() * of_a.repeat_interleave(128, 1)) @ (b.double().T * of_b))


def test_gradients(device):
    packed, a, bias = make(device, "nvfp4"), draw(device, 2, 3, K), draw(device, N)
    ours, exact = (
        [x.to(y).detach().requires_grad_() for x in (a, bias)] for y in (BF16, torch.double)
    )
    d_y = draw(device, 2, 3, N)
    quantized_matmul(ours[0], packed, bias=ours[1], activation="silu", device=device).backward(d_y)
    functional.silu(exact[0] @ packed.dequantize().double().T + exact[1]).backward(d_y.double())
    for actual, expected in zip(ours, exact, strict=True):
        assert measure_error(actual.grad, expected.grad) < 0.01


@pytest.mark.parametrize("form", ["int4", "nvfp4", "fp8"])
def test_experts(device, form):
    b, gate, a = make(device, form, 3), make(device, form, 3), draw(device, 4, K)
    routing = {
        "offsets": indices(device, [2, 2, 5]),
        "gather": indices(device, [3, 0, -1, 1, 1, 2]),
        "scatter": indices(device, [5, 4, 0, 1, 3, 2]),
        "row_weights": powers(device, 6),
        "activation": "silu",
    }
    y = gemm_opt.grouped_matmul(a, b, gate=gate, **routing, device=device)
    expected = compute_rows(a, b.dequantize().mT, gate=gate.dequantize().mT, **routing)
    assert measure_error(y, expected) < 0.01


def test_opcheck(device):
    packed, a = make(device, "int8-groups"), draw(device, 3, K)
    arguments = a, packed.codes, packed.scales, None, None, None, "int8", False, None
    torch.library.opcheck(
        torch.ops.gemm_opt.quantized_matmul.default, (*arguments, device == "sim")
    )


WIDE, OFFSETS = torch.zeros(2, K, dtype=BF16), torch.tensor([1, 2], dtype=torch.int32)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda w: quantize_weight(WIDE, "int3"), ValueError, "format must be one of"),
        (lambda w: quantize_weight(WIDE, "mxfp4", 64), ValueError, "mxfp4 has groups of 32"),
        (lambda w: quantize_weight(WIDE[0]), ValueError, "must be n x k or"),
        (lambda w: quantized_matmul(WIDE, WIDE), TypeError, "must be a QuantizedWeight"),
        (lambda w: quantized_matmul(WIDE.float(), w, device="sim"), TypeError, "a must be float16"),
        (lambda w: quantized_matmul(WIDE[:, :8], w, device="sim"), ValueError, "rows of 256"),
        (
            lambda w: quantized_matmul(WIDE, w, quantize_activations=True, device="sim"),
            ValueError,
            "needs a symmetric int8 or fp8 weight",
        ),
        (
            lambda w: quantized_matmul(WIDE, QuantizedWeight.stack([w, w]), device="sim"),
            ValueError,
            "with grouped_matmul",
        ),
        (
            lambda w: gemm_opt.grouped_matmul(WIDE, w, OFFSETS, gate=WIDE, device="sim"),
            TypeError,
            "must both be quantised",
        ),
        (lambda w: QuantizedWeight.stack([w, make("sim", "fp8")]), ValueError, "expert 1 is"),
        (lambda w: quantize_activations(WIDE, block=100), ValueError, "block must divide"),
    ],
)
def test_errors(call, error, message):
    with pytest.raises(error, match=message):
        call(make("sim", "int4"))
