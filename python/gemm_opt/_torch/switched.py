"""What all switched layers share, and the classes that are made for other libraries' layers."""

from typing import Any

import torch


class Switched(torch.nn.Module):
    """The first base of a switched layer's class. The second is the class that the layer had."""

    # Whether the layer multiplies CPU tensors on the simulator.
    simulated = False
    # Set by `restore_linears` on a layer that cannot have its old class back, because another
    # tool, such as FSDP or a parametrization, has since derived a class from ours.
    restored = False


class SwitchedForeign(Switched):
    """A layer of a library that this package does not import, so its class is made on demand."""

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        # Pickle cannot find a class that is made on demand, but it finds the original class.
        from gemm_opt._linear import make_switched_layer

        if type(self) not in made_classes.values():
            return object.__reduce_ex__(self, protocol)  # type: ignore[return-value]
        return make_switched_layer, (type(self).__bases__[1],), self.__getstate__()


# The switched class for each original class.
made_classes: dict[type, type] = {}


def derive_class(base: type[SwitchedForeign], original: type, **members: Any) -> type:
    """The switched class for `original`. It keeps the name, by which Hugging Face finds layers."""
    if original not in made_classes:
        made = type(original.__name__, (base, original), {"__module__": base.__module__, **members})
        made_classes.setdefault(original, made)
    return made_classes[original]
