"""`SwitchReport`, which says what `switch_linears` has reached in a model."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple


class Layer(NamedTuple):
    """A module that holds weight matrices."""

    name: str
    class_name: str
    # The elements of its matrices, without any that it shares with a layer counted before it.
    weights: int
    # Why it was left, or why it runs its own code for now although it is switched.
    reason: str | None


def _count_layers(count: int) -> str:
    return f"{count} layer{'s' * (count != 1)}"


@dataclass(frozen=True)
class SwitchReport:
    """The layers of a model that hold weight matrices. Embedding tables are not listed."""

    switched: tuple[Layer, ...]
    left: tuple[Layer, ...]

    @property
    def fraction(self) -> float:
        """The share of the listed weights that switched layers hold."""
        return self._measure(list(self.switched))

    def _measure(self, layers: list[Layer]) -> float:
        total = sum(layer.weights for layer in (*self.switched, *self.left))
        return sum(layer.weights for layer in layers) / total if total else 0.0

    def _describe(self, layers: list[Layer]) -> str:
        if not layers:
            return _count_layers(0)
        kinds = Counter(layer.class_name for layer in layers)
        listed = ", ".join(f"{count} {kind}" for kind, count in kinds.most_common())
        share = self._measure(layers)
        return f"{_count_layers(len(layers))} ({listed}) with {share:.1%} of the weights"

    def __str__(self) -> str:
        lines = [f"gemm_opt switched {self._describe(list(self.switched))}."]
        for heading, layers in ("Not in use yet:", self.switched), ("Left", self.left):
            for reason in dict.fromkeys(layer.reason for layer in layers if layer.reason):
                group = [layer for layer in layers if layer.reason == reason]
                example = f", such as {group[0].name}" if group[0].name else ""
                lines.append(f"  {heading} {self._describe(group)}{example}: {reason}.")
        return "\n".join(lines)
