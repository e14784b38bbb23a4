"""A first call waits only for its own kernel, says so if that takes long, and can be ended."""

import json
import os
import shutil
import signal
import threading

import pytest
import torch
from harness import Problem

import gemm_opt
from gemm_opt._runtime import cache, jobs, programs
from gemm_opt._runtime.arrays import Device
from gemm_opt._runtime.library import Handle
from gemm_opt._runtime.module import Module

SOURCE = """
    !a = tensor<?x?x{k}xbf16>
    !c = tensor<?x{n}xf32>
    func.func @f(%x: !a, %b: tensor<{k}x{n}xbf16>, %c: !c) -> !c {{
      %a = tensor.collapse_shape %x [[0, 1], [2]] : !a into tensor<?x{k}xbf16>
      %y = linalg.matmul ins(%a, %b : tensor<?x{k}xbf16>, tensor<{k}x{n}xbf16>) outs(%c : !c) -> !c
      return %y : !c
    }}"""
GPU = Device("cuda")


def count_kernels(handle):
    return handle.get_text("nvvm").count("nvvm.kernel")


@pytest.fixture
def cold(monkeypatch, tmp_path):
    """Compiles for a GPU that need not exist, with nothing compiled yet."""
    monkeypatch.setenv("GEMM_OPT_CACHE", str(tmp_path / "first"))
    monkeypatch.setattr(programs, "describe_target", lambda _: {"chip": "sm_90a"})
    monkeypatch.setattr(programs, "_compiled", {})


def test_one_call_has_the_bits_of_the_whole_program(device):
    """A long K with few SMs is split for few rows, which changes the order of the sums."""
    k, n, place = 4096, 64, "cpu" if device == "sim" else "cuda"
    source = SOURCE.format(k=k, n=n).encode()
    options = {"max_sms": "8"} | ({"device": "sim"} if device == "sim" else {})
    whole = Handle.compile(source, options)
    x, b = (
        torch.randn(2, 300, k, device=place).bfloat16(),
        torch.randn(k, n, device=place).bfloat16(),
    )
    first_rows = []
    for length in (2, 300):
        inputs = x[:, :length].contiguous(), b, torch.zeros(2 * length, n, device=place)
        shapes = programs.format_shapes([each.shape for each in inputs])
        part = Handle.compile(source, options | {"shapes": shapes})
        assert count_kernels(part) <= 2 < count_kernels(whole)
        results = [
            Module(each, options.get("device")).f(*inputs, out=torch.empty_like(inputs[2]))
            for each in (part, whole)
        ]
        assert torch.equal(*results)
        first_rows.append(results[0][0])
    assert not torch.equal(*first_rows)


def test_the_rest_compiles_in_the_background_and_the_cache_can_be_copied(
    cold, monkeypatch, tmp_path
):
    source, release, compile_in_worker = (
        SOURCE.format(k=1024, n=64),
        threading.Event(),
        cache.compile_in_worker,
    )

    def hold_background(source, options, background):
        assert not background or release.wait(600)
        return compile_in_worker(source, options, background)

    monkeypatch.setattr(cache, "compile_in_worker", hold_background)
    first = programs.compile_program(source, GPU, [(1, 8, 1024)])
    release.set()
    gemm_opt.warm_up(lambda: None)
    later = programs.compile_program(source, GPU, [(3, 500, 1024)])
    assert count_kernels(first.handle) < count_kernels(later.handle)
    assert later is programs.compile_program(source, GPU)

    # Another machine has the files at another path and time, and need not compile at all.
    shutil.copytree(tmp_path / "first", tmp_path / "second", copy_function=shutil.copyfile)
    monkeypatch.setenv("GEMM_OPT_CACHE", str(tmp_path / "second"))
    monkeypatch.setattr(programs, "_compiled", {})
    monkeypatch.setattr(cache, "compile_in_worker", None)
    copied = programs.compile_program(source, GPU, [(7, 7, 1024)])
    assert copied.handle.get_text("report") == later.handle.get_text("report")


def test_a_long_wait_says_what_it_is_for(cold, monkeypatch, capsys):
    monkeypatch.setattr(jobs, "QUIET_SECONDS", 0)
    programs.compile_program(Problem(8, 16, 24).mlir(), GPU, [(8, 24), (24, 16)])
    assert "compiling a kernel for the shapes 8x24, 24x16" in capsys.readouterr().err


def test_an_error_reaches_the_caller_each_time(cold):
    for _ in range(2):
        with pytest.raises(gemm_opt.CompileError, match=r"<source>:1:\d+: error"):
            programs.compile_program("func.func @f(%a: tensor<?xf32>) {", GPU, [(8,)])


def test_a_compile_that_fails_later_stops_neither_warm_up_nor_a_call(cold, monkeypatch):
    source, release = SOURCE.format(k=64, n=64), threading.Event()
    compile_in_worker, wait = cache.compile_in_worker, jobs.wait

    def compile_one_call(source, options, background):
        if options.get("shapes") == "1x8x64":
            return compile_in_worker(source, options, background)
        assert release.wait(600)
        raise gemm_opt.CompileError("refused")

    monkeypatch.setattr(cache, "compile_in_worker", compile_one_call)
    first = programs.compile_program(source, GPU, [(1, 8, 64)])
    monkeypatch.setattr(jobs, "wait", lambda *arguments: (release.set(), wait(*arguments)))
    with pytest.warns(UserWarning, match="cannot compile a program ahead: refused"):
        gemm_opt.warm_up(lambda: None)
    with pytest.warns(UserWarning, match="a kernel for other shapes"):
        assert programs.compile_program(source, GPU, [(3, 500, 64)]) is first


QUEUED_AT_EXIT = """
    import atexit, os, threading
    os.sched_getaffinity = lambda _: {0}
    busy, release = threading.Event(), threading.Event()

    # This runs after the package's own handler, as PyTorch's handlers do.
    @atexit.register
    def free_the_core():
        release.set()
        jobs.wait([queued], "waiting")
        print("cancelled", queued.cancelled())

    from gemm_opt._runtime import jobs, worker
    jobs.start(lambda: (busy.set(), release.wait()))
    busy.wait()
    queued = jobs.start(print)
"""


def test_no_queued_compile_starts_at_exit(python):
    assert "cancelled True" in python(QUEUED_AT_EXIT).communicate(timeout=600)[0]


FORK = """
    import os, signal, threading
    from gemm_opt._runtime import jobs, programs

    job, held = jobs.run_here(int), threading.Event()
    programs._compiled["a program",] = job
    threading.Thread(
        target=lambda: (job._condition.acquire(), held.set(), signal.pause()), daemon=True
    ).start()
    held.wait()
    if os.fork() == 0:
        programs.finish_programs()
        print("the child ran")
"""


def test_a_fork_while_a_thread_holds_a_job(python):
    assert "the child ran" in python(FORK).communicate(timeout=600)[0]


def test_ctrl_c_ends_the_wait_and_the_compiler(python, tmp_path):
    """ptxas stands in for a compile that takes long. It holds the pipe open until it is killed."""
    ptxas = tmp_path / "ptxas"
    ptxas.write_text(
        '#!/bin/sh\n[ "$1" = --version ] && exec echo "release 13.0, V13.0.0"\n'
        f"exec sleep 3600 > {tmp_path}/pipe\n"
    )
    ptxas.chmod(0o755)
    os.mkfifo(tmp_path / "pipe")
    # A shell's background job, such as this test run, starts with SIGINT ignored.
    script = f"""
        import gemm_opt, signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        gemm_opt.compile({json.dumps(Problem(8, 8, 8).mlir())})
    """
    process = python(script, GEMM_PTXAS=str(ptxas))
    with open(tmp_path / "pipe") as pipe:
        assert "gemm_opt is compiling <source>" in process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert "KeyboardInterrupt" in process.communicate(timeout=600)[0]
        assert pipe.read() == ""


def test_tuned_schedules_serve_later_calls(device, monkeypatch, tmp_path):
    monkeypatch.setenv("GEMM_OPT_CACHE", str(tmp_path))
    place, sim = ("cpu", "sim") if device == "sim" else ("cuda", None)
    a, b = (torch.randint(-3, 4, (64, 64), device=place).half() for _ in "ab")
    gemm_opt.tune(gemm_opt.matmul, a, b, device=sim, seconds=0.01)
    assert len(list(tmp_path.glob("*.tuned"))) == 1

    monkeypatch.setattr(programs, "_compiled", {})
    assert torch.equal(gemm_opt.matmul(a, b, device=sim), a @ b)
    (key,) = programs._compiled
    assert "schedule" in dict(key[1:])
    with pytest.raises(ValueError, match="ran no kernel of gemm_opt"):
        gemm_opt.tune(torch.matmul, a, b)
