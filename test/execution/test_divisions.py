"""Kernels divide by multiplying. Python's integers say what must come out."""

import pytest

# The loop hides the divisors from the constant folder.
PROGRAM = """
func.func @main() {{
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %count = arith.constant {count} : index
  scf.for %i = %c0 to %count step %c1 {{
    %divisor = scf.index_switch %i -> {type} {cases}
    default {{
      %never = arith.constant 0 : {type}
      scf.yield %never : {type}
    }}
    gemm.kernel threads(32) clusters(%c1) {{
      %thread = gpu.thread_id x
      %first = arith.cmpi eq, %thread, %c0 : index
      %zero = arith.constant 0 : {type}
      %one = arith.constant 1 : {type}
      %unknown = arith.select %first, %zero, %one : {type}
      scf.if %first {{
        {divisions}
      }}
    }}
  }}
  return
}}"""
CASE = "case {i} {{ %d = arith.constant {value} : {type}\n scf.yield %d : {type} }}"
DIVISION = """
%k{i} = arith.constant {value} : {type}
%x{i} = arith.addi %k{i}, %unknown : {type}
%q{i} = arith.divui %x{i}, %divisor : {type}
%r{i} = arith.remui %x{i}, %divisor : {type}
gpu.printf "{spec} {spec} {spec} {spec}\\n", %x{i}, %divisor, %q{i}, %r{i}
    : {type}, {type}, {type}, {type}"""


@pytest.mark.parametrize(("type", "bits", "spec"), [("i32", 32, "%u"), ("index", 64, "%lu")])
def test_quotients_at_the_edges(tools, device, type, bits, spec):
    middle, top = 1 << bits // 2, 1 << bits - 1
    numbers = [1, 2, 3, 7, 641, middle - 1, middle, middle + 1, top - 1, top, top + 1]
    numbers += [2 * top - 2, 2 * top - 1]

    def repeat(text, values):
        signed = ((value + top) % (2 * top) - top for value in values)
        return "\n".join(
            text.format(i=i, value=value, type=type, spec=spec) for i, value in enumerate(signed)
        )

    cases, divisions = repeat(CASE, numbers), repeat(DIVISION, [0, *numbers])
    text = PROGRAM.format(count=len(numbers), type=type, cases=cases, divisions=divisions)
    source = tools.write(text)
    assert "mul.hi.u64" in tools.call("gemm-compile", source, "--emit=ptx", "-o", "-").stdout
    lines = tools.call("gemm-run", source, f"--device={device}").stdout.splitlines()
    rows = [tuple(map(int, line.split())) for line in lines if line[0].isdigit()]
    assert sorted(rows) == [(x, d, *divmod(x, d)) for x in [0, *numbers] for d in numbers]
