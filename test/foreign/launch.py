"""One launch of a PTX kernel, in the form that simulate-ptx reads, with the answer to expect."""

import json
import pickle
from dataclasses import dataclass, field

import numpy as np

# The values of CUtensorMapDataType, by the bytes of an element.
MAP_TYPES = {1: 0, 2: 1, 4: 2}


@dataclass
class Parameter:
    """Raw bytes. Each pointer and tensor map is written over them, at its offset `at`."""

    data: bytes
    pointers: list = field(default_factory=list)
    maps: list = field(default_factory=list)

    @staticmethod
    def pointer(buffer):
        return Parameter(bytes(8), pointers=[{"at": 0, "buffer": buffer}])

    @staticmethod
    def integer(value, size=4):
        return Parameter(int(value).to_bytes(size, "little", signed=True))


@dataclass
class Launch:
    ptx: str
    kernel: str
    parameters: list
    # The last buffer receives the result.
    buffers: list
    expected: np.ndarray
    block: tuple
    shared: int
    grid: tuple = (1, 1, 1)
    cluster: tuple = (1, 1, 1)

    def save(self, path):
        path.write_bytes(pickle.dumps(self))

    @staticmethod
    def load(path):
        return pickle.loads(path.read_bytes())

    def simulate(self, tools, *flags):
        """Returns the finished process and the result."""
        paths = [tools.new_path(".bin") for _ in self.buffers]
        for path, array in zip(paths, self.buffers, strict=True):
            array.tofile(path)
        description = {
            "kernel": self.kernel,
            "grid": self.grid,
            "block": self.block,
            "cluster": self.cluster,
            "shared": self.shared,
            "buffers": list(map(str, paths)),
            "parameters": [
                {"bytes": each.data.hex(), "pointers": each.pointers, "maps": each.maps}
                for each in self.parameters
            ],
        }
        files = tools.write(self.ptx, ".ptx"), tools.write(json.dumps(description), ".json")
        process = tools.attempt("simulate-ptx", *files, *flags)
        return process, np.fromfile(paths[-1], self.expected.dtype).reshape(self.expected.shape)

    def check(self, tools, *flags):
        process, result = self.simulate(tools, *flags)
        assert process.returncode == 0, process.stderr
        np.testing.assert_array_equal(result, self.expected)

    def is_caught(self, tools):
        """Whether the run ends in a report of the simulator's, or in a wrong result."""
        process, result = self.simulate(tools)
        assert process.returncode in (0, 1), process.stderr
        if process.returncode:
            assert " in block " in process.stderr, process.stderr
        return process.returncode == 1 or not np.array_equal(result, self.expected)
