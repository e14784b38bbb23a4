"""What the runtime takes from the driver, and when it gives it back. A stand-in keeps count."""

import _ctypes
import contextlib
import ctypes
import gc
import os
import sys
import types
from ctypes import c_char_p, c_int64, c_size_t, c_void_p

import pytest
from stand_in import CHAIN, MATMUL, DeviceArray, build_driver, make_matmul_arguments, run_scenario

import gemm_opt


def open_library(name):
    return ctypes.CDLL(f"{os.environ['GEMM_OPT_HOME']}/lib/{name}")


class PythonOwner:
    def __init__(self, library_path=None):
        self.module = gemm_opt.compile(CHAIN)

    def launch(self):
        self.module.chain(DeviceArray(), out=DeviceArray())

    def drop(self):
        del self.module
        gc.collect()


class CApiOwner:
    def __init__(self, library_path=None):
        self.api = api = open_library("libgemm_opt.so")
        api.gemmCompile.restype = api.gemmModuleGetFunction.restype = c_void_p
        api.gemmLastError.restype = c_char_p
        self.module = c_void_p(api.gemmCompile(CHAIN.encode(), c_size_t(len(CHAIN)), None))
        self.function = c_void_p(api.gemmModuleGetFunction(self.module, b"chain"))
        self.arrays = DeviceArray(), DeviceArray()
        self.words = (c_int64 * 2)(*(array.address for array in self.arrays))

    def launch(self):
        assert self.api.gemmLaunch(self.function, None, self.words, None) == 0

    def drop(self):
        self.api.gemmModuleDestroy(self.module)


class LibraryOwner:
    def __init__(self, library_path):
        self.library = ctypes.CDLL(library_path)

    def launch(self):
        arrays = DeviceArray(), DeviceArray()
        assert self.library.chain(None, *(c_void_p(array.address) for array in arrays)) == 0

    def drop(self):
        _ctypes.dlclose(self.library._handle)


OWNERS = {"python": PythonOwner, "c_api": CApiOwner, "library": LibraryOwner}


def run_with_owner(tools, scenario, kind):
    path = tools.new_path(".so")
    if kind == "library":
        tools.call("gemm-compile", tools.write(CHAIN), "-o", path)
    run_scenario(build_driver(tools), scenario, kind, str(path))


def load_and_drop(driver, kind, path):
    for rounds in (1, 2, 3):
        owner = OWNERS[kind](path)
        owner.launch()
        driver.expect(modules=1, allocations=1, pools=1, launches=3 * rounds)
        trims = driver.get("trims")
        owner.drop()
        driver.expect(modules=0, allocations=0, temporaries=0)
        # A library has a pool of its own, and all other modules share one.
        if kind == "library":
            driver.expect(pools=0)
        else:
            driver.expect(pools=1, trims=trims + 1)


@pytest.mark.parametrize("kind", OWNERS)
def test_dropping_frees_code_constants_and_the_pool(tools, kind):
    run_with_owner(tools, load_and_drop, kind)


def capture_and_drop(driver, kind, path):
    owner = OWNERS[kind](path)
    for graph in (1, 2):
        driver.set(capturingGraph=graph)
        owner.launch()
    driver.set(capturingGraph=0)
    driver.destroy_graph(1)
    owner.drop()
    driver.expect(modules=1, allocations=1)
    # For a library, the driver now calls back after the code that asked for that is gone.
    driver.destroy_graph(2)
    if kind != "library":
        module = gemm_opt.compile(MATMUL)
        module.matmul(*make_matmul_arguments())
        driver.expect(modules=1, allocations=0)


@pytest.mark.parametrize("kind", OWNERS)
def test_a_graph_keeps_what_it_captured(tools, kind):
    run_with_owner(tools, capture_and_drop, kind)


def outlive_the_graph(driver, kind, path):
    owner = OWNERS[kind](path)
    driver.set(capturingGraph=1)
    owner.launch()
    driver.set(capturingGraph=0)
    driver.destroy_graph(1)
    owner.launch()
    # Freeing must not disturb a capture that has nothing to do with the module.
    driver.set(capturingGraph=2)
    owner.drop()
    driver.expect(modules=0, allocations=0)


@pytest.mark.parametrize("kind", OWNERS)
def test_a_graph_that_is_gone_keeps_nothing(tools, kind):
    run_with_owner(tools, outlive_the_graph, kind)


def keep_a_function(driver):
    function, other = gemm_opt.compile(CHAIN).chain, PythonOwner()
    function(DeviceArray(), out=DeviceArray())
    other.launch()
    other.drop()
    driver.expect(modules=1, allocations=1)
    function(DeviceArray(), out=DeviceArray())
    assert driver.get("cubinLoads") == 2


def test_a_function_keeps_its_own_module(tools):
    run_scenario(build_driver(tools), keep_a_function)


def encode_tensor_maps(driver):
    runtime = open_library("libgemm_cuda_runtime.so")
    for name in ("mgpuMemAlloc", "mgpuModuleLoad", "mgpuTensorMapEncodeTiledMemref"):
        getattr(runtime, name).restype = c_void_p

    def encode(address, box):
        """A map of a 64 x 64 matrix of f32."""
        descriptor = (c_int64 * 7)(address, address, 0, 64, 64, 64, 1)
        options = map(c_int64, [7, 0, 0, 0, 0])
        sides = (c_int64 * 2)(box, box)
        return runtime.mgpuTensorMapEncodeTiledMemref(c_int64(2), descriptor, *options, sides)

    module = runtime.mgpuModuleLoad(b".entry kernel", c_size_t(0))
    first, second = (runtime.mgpuMemAlloc(c_int64(1 << 14), None, False) for _ in range(2))
    assert len({encode(first, 16) for _ in range(100)}) == 1
    assert len({encode(first, 16), encode(first, 32), encode(second, 16), None}) == 4
    driver.expect(allocations=2 + 3)
    runtime.mgpuMemFree(c_void_p(first), None)
    driver.expect(allocations=1 + 1)
    runtime.mgpuModuleUnload(c_void_p(module))
    driver.expect(allocations=1, modules=0)


def test_mgpu_tensor_maps_are_shared_and_freed(tools):
    run_scenario(build_driver(tools), encode_tensor_maps)


def use_a_workspace(driver):
    owner, size = CApiOwner(), c_int64()
    assert owner.api.gemmMeasureWorkspace(owner.function, owner.words, ctypes.byref(size)) == 0
    driver.expect(launches=0, poolAllocations=0)
    assert size.value == 2 * owner.arrays[0].array.nbytes

    def launch(block):
        bounds = c_void_p(block.start), c_int64(len(block))
        return owner.api.gemmLaunchInWorkspace(owner.function, None, owner.words, *bounds)

    # The stand-in never touches the block, so it can lie far from all real memory.
    block = range(1 << 50, (1 << 50) + size.value)
    driver.set(tensorMaps=0)
    assert launch(block) == 0
    driver.expect(launches=3, poolAllocations=0)
    used = {each for each in driver.list_mapped_ranges() if each.start > block.start // 2}
    assert used == {block[: len(block) // 2], block[len(block) // 2 :]}, used

    assert launch(block[:-1]) != 0
    assert b"no room for a temporary" in owner.api.gemmLastError()
    assert launch(block) == 0


def test_a_launch_stays_inside_its_measured_workspace(tools):
    run_scenario(build_driver(tools), use_a_workspace)


def imitate_cupy(allocate):
    """Installs the part of CuPy that a call uses, and returns its type of array."""
    ndarray = type("ndarray", (DeviceArray,), {"device": contextlib.nullcontext()})
    stream = types.SimpleNamespace(ptr=0)
    cuda = types.SimpleNamespace(alloc=allocate, get_current_stream=lambda number: stream)
    sys.modules["cupy"] = types.SimpleNamespace(ndarray=ndarray, cuda=cuda)
    return ndarray


def watch_for_python(driver):
    ndarray = imitate_cupy(lambda size: types.SimpleNamespace(ptr=1 << 50))
    function, seen = gemm_opt.compile(CHAIN).chain, set()
    sys.setprofile(lambda *event: seen.add(driver.get("launches")))
    function(ndarray(), out=ndarray())
    sys.setprofile(None)
    assert seen == {0, 3}, seen
    driver.expect(poolAllocations=0)


def test_no_python_runs_inside_a_launch(tools):
    run_scenario(build_driver(tools), watch_for_python)


def fail_to_allocate(driver):
    def allocate(size):
        raise failure

    ndarray, function = imitate_cupy(allocate), gemm_opt.compile(CHAIN).chain
    for failure in (KeyboardInterrupt, MemoryError):
        with pytest.raises(failure):
            function(ndarray(), out=ndarray())
    driver.expect(launches=0)


def test_the_exception_of_an_allocator_reaches_the_caller(tools):
    run_scenario(build_driver(tools), fail_to_allocate)
