"""What a fit learns, by name, so that one piece of code both fits and applies."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any


@dataclass(frozen=True)
class Learned:
    """All that is worked out from labels, or from the graph as a whole, is asked for here.

    The names are part of the stored format, which `docs/reuse.md` describes. A name stands for one thing in a fit.

    Attributes:
        is_final: whether the fit is being applied, so that nothing more may be learned.
        scope: begins each name.
    """

    values: dict[str, Any] = field(default_factory=dict)
    is_final: bool = False
    scope: str = ""

    def __call__[Value](self, name: str, learn: Callable[..., Value], *arguments: Any) -> Value:
        """What is known under `name`, which is `learn(*arguments)` the first time."""
        if name not in self and not self.is_final:
            self.values[self.scope + name] = learn(*arguments)
        return self[name]

    def keep[Value](self, name: str, value: Value) -> Value:
        """The same, for a `value` that costs nothing to work out again."""
        return self(name, lambda: value)

    def within(self, name: str) -> "Learned":
        return replace(self, scope=f"{self.scope}{name}/")

    def __contains__(self, name: str) -> bool:
        return self.scope + name in self.values

    def __getitem__(self, name: str) -> Any:
        if name not in self:
            raise ValueError(f"the fit lacks {self.scope + name!r}, so it is damaged: fit again")
        return self.values[self.scope + name]
