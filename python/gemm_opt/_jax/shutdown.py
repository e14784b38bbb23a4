"""Lets queued custom calls finish before the interpreter exits.

JAX runs programs on its own threads, and waits for those threads at exit. A thread that still had
to enter our handler would wait for the interpreter in turn, and the process would hang.
"""

import atexit
import contextlib
import os

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from gemm_opt._runtime.arrays import Device

# The devices on which calls may be queued. Any other GPU is left alone, because JAX's first
# allocation on a GPU takes most of its memory.
used_devices: set[Device] = set()
os.register_at_fork(after_in_child=used_devices.clear)


# Exit handlers run in reverse order, so this one runs before JAX's own.
@atexit.register
def _drain() -> None:
    """Runs a tiny program behind all that is queued, and waits for it."""
    used = set(used_devices)
    for kind in {device.kind for device in used}:
        # A device that has failed runs nothing more.
        with contextlib.suppress(RuntimeError):
            devices = jax.local_devices(backend=kind)
            places = [x for x in devices if kind == "cpu" or (kind, x.local_hardware_id) in used]
            if kind == "cpu" and len(devices) > 1:
                # Programs that span several CPU devices have a queue of their own.
                places.append(NamedSharding(Mesh(devices, "all"), PartitionSpec("all")))
            for place in places:
                with jax.set_mesh(None), jax.transfer_guard("allow"):
                    zeros = jax.device_put(np.zeros(len(devices), np.float32), place)
                    jax.jit(jax.numpy.sum)(zeros).block_until_ready()
