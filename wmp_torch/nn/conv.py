"""The module."""

import math
import operator
from collections.abc import Sequence
from typing import Any, Literal

import torch
from torch import Tensor
from torch.nn import Parameter, functional

from wmp_torch.blockmodel.spectrum import MAX_THETA
from wmp_torch.engine.backends import check_backend
from wmp_torch.graph import Graph
from wmp_torch.native.settings import plain_settings
from wmp_torch.nn.checks import check_device, checked_precision
from wmp_torch.nn.functional import alone, propagate
from wmp_torch.nn.prepare import is_transformed, prepare
from wmp_torch.nn.pyg import Layer

# Part of the stored format: θ = _BOUND · tanh(raw_theta), which stays short of 1 however far training pushes it.
_BOUND = 0.999
# Also stored: a depth's weight is its start + _MIX_PACE · raw_mix. At a network's usual learning rate, the weights can
# then change sign before the network has memorised its labels.
_MIX_PACE = 5.0
_NEAR_DEPTHS = 3
_LEARN = (None, "theta", "transition", "depths")


class WMPConv(Layer):
    """Weighted message passing (Cai, Liang and Rakhlin, JMLR 2020) as a layer, in the place of PyG's `APPNP`.

    Node v holds evidence x(v) with precision p(v) = strength · precision(v) / (1−θ²). Each arc u→v, of weight w,
    carries a conductance c and a current h, at first 0. `depth` times over,

        C(u) = p(u) + Σ c(·→u)              H(u) = p(u) x(u) + Σ h(·→u)
        C′ = C(u) − c(v→u)                  H′ = H(u) − h(v→u)
        c(u→v) = w θ² C′ / (1 + (1−θ²) C′)  h(u→v) = w θ H′ / (1 + (1−θ²) C′)

    The output is H / (1 + C), times the constant that leaves a node without arcs as it was.

    Args:
        depth: how many arcs away evidence can come from.
        theta: the correlation between neighbours, from −0.99 to 0.99; one number, or one for each channel.
            It is negative where neighbours differ, and at 0 the layer does nothing. A learned θ starts here.
        strength: how much a node's own x counts against its neighbours'.
        dropout: in training, the chance that an entry of x is zeroed before it is propagated.
        channels: gives each of this many channels a θ, or learned weights, of its own.
        learn: "depths" to learn a signed weight for the outputs at depths 0, 1, 2 and `depth`, which suits graphs of
            any kind; "theta" to learn θ; or "transition" to learn K = Φ diag(θ) Φᵀ between the channels, Φ orthogonal.
        backend: "auto", "fused" or "scatter".
    """

    raw_theta: Parameter | None
    rotation: Parameter | None
    raw_mix: Parameter | None
    _fixed_theta: Tensor | None

    def __init__(
        self,
        depth: int = 10,
        *,
        theta: float | Sequence[float] | Tensor = MAX_THETA,
        strength: float = 0.3,
        dropout: float = 0.0,
        channels: int | None = None,
        learn: Literal["theta", "transition", "depths"] | None = None,
        backend: str = "auto",
    ) -> None:
        super().__init__()
        start = torch.as_tensor(theta, dtype=torch.float64, device="cpu")
        if start.ndim == 1 and channels is None:
            channels = len(start)
        if operator.index(depth) < 0:
            raise ValueError(f"depth must not be negative, got {depth}")
        if channels is not None and operator.index(channels) < 1:
            raise ValueError(f"channels must be at least 1, got {channels}")
        if start.shape not in ((), (channels,)):
            raise ValueError(f"theta must be one number or one for each channel, got shape {list(start.shape)}")
        if not (start.float().abs() <= MAX_THETA).all():
            raise ValueError(f"theta must lie between -{MAX_THETA} and {MAX_THETA}, got {start.tolist()}")
        if not 0 < strength < math.inf:
            raise ValueError(f"strength must be positive and finite, got {strength}")
        if not 0 <= dropout < 1:
            raise ValueError(f"dropout must be at least 0 and below 1, got {dropout}")
        if learn not in _LEARN:
            raise ValueError(f"learn must be one of {', '.join(map(repr, _LEARN))}, got {learn!r}")
        if learn == "transition" and channels is None:
            raise ValueError("learn='transition' needs the number of channels: pass channels=")
        if learn == "depths" and depth < 1:
            raise ValueError("learn='depths' needs a depth of 1 or more")
        check_backend(backend)
        self.depth, self.strength, self.backend = operator.index(depth), float(strength), backend
        self.dropout, self.channels, self.learn = float(dropout), channels, learn
        self._start: Any = start.tolist()  # a float, or a list of them

        shape = () if channels is None else (channels,)
        pairs, learns_theta = math.comb(channels or 0, 2), learn in ("theta", "transition")
        mix = Parameter(torch.empty(min(self.depth, _NEAR_DEPTHS) + 1, *shape)) if learn == "depths" else None
        self.register_parameter("raw_theta", Parameter(torch.empty(shape)) if learns_theta else None)
        self.register_parameter("rotation", Parameter(torch.empty(pairs)) if learn == "transition" else None)
        self.register_parameter("raw_mix", mix)
        fixed_theta = torch.empty(shape) if start.ndim and not learns_theta else None
        self.register_buffer("_fixed_theta", fixed_theta, persistent=False)
        self.reset_parameters()

    @torch.no_grad()
    def reset_parameters(self) -> None:
        """Go back to the θ that was given, to Φ = I, and to all the weight on the last depth."""
        start = torch.tensor(self._start, dtype=torch.float64, device="cpu")
        if self.raw_theta is not None:
            self.raw_theta.copy_(torch.atanh(start / _BOUND))
        if self._fixed_theta is not None:
            self._fixed_theta.copy_(start)
        if self.rotation is not None:
            self.rotation.zero_()
        if self.raw_mix is not None:
            self.raw_mix.zero_()

    @property
    def depths(self) -> list[int]:
        """The depths whose outputs are added up."""
        near = range(0 if self.raw_mix is None else len(self.raw_mix) - 1)
        return [min(depth, self.depth) for depth in (*near, self.depth)]

    @property
    def mix(self) -> Tensor:
        """The weight of each of `depths`, [depths] or [depths, channels]."""
        return torch.ones(1) if self.raw_mix is None else self._mix(_precise_dtype(self.raw_mix))

    @property
    def theta(self) -> Tensor:
        """θ as it stands, [] or [channels]."""
        return torch.as_tensor(self._theta(_precise_dtype(self.raw_theta)))

    @property
    def transition(self) -> Tensor:
        """K = Φ diag(θ) Φᵀ: what a node's channels say about its neighbours'. It is [1, 1] without `channels`."""
        if self.rotation is None:
            return torch.diag(self.theta.expand(self.channels or 1))
        basis = self._basis(_precise_dtype(self.raw_theta))
        return (basis * self.theta) @ basis.T

    @plain_settings
    def forward(
        self, x: Any, edge_index: Any, edge_weight: Tensor | None = None, precision: Tensor | None = None
    ) -> Tensor:
        """Returns a tensor of the shape and dtype of `x`. Sums are taken in float32 at least.

        Args:
            x: [..., n, channels], or [n]; or a pair of them, for sources and targets of two types.
            edge_index: [2, m] sources and targets, a sparse `adj_t`, or a `Graph`. Messages go only the way
                that arcs point. Loops are dropped; repeated arcs count once, or with weights add up.
            edge_weight: [m], from 0 to 10⁴. Weights multiply messages as they are.
            precision: [n], [n, 1] or [n, channels], not negative: how sure each node's x is. By default 1.
        """
        if isinstance(x, tuple) and len(x) == 2 and getattr(edge_index, "layout", None) == torch.strided:
            # Sources and targets of two types, as from `to_hetero`.
            both = edge_index + torch.tensor([[x[1].shape[-2]], [0]], device=edge_index.device)
            return self.forward(torch.cat(x[::-1], dim=-2), both, edge_weight, precision)[..., : x[1].shape[-2], :]
        if not isinstance(x, Tensor) or not x.is_floating_point() or x.layout != torch.strided or x.ndim == 0:
            found = f"{x.dtype} {x.layout} of shape {list(x.shape)}" if isinstance(x, Tensor) else type(x).__name__
            raise TypeError(f"x must be a dense floating-point tensor of shape [..., n, channels], got {found}")
        if x.ndim == 1:
            return self.forward(x[:, None], edge_index, edge_weight, precision)[:, 0]
        if self.channels is not None and x.shape[-1] != self.channels:
            raise ValueError(f"this layer has {self.channels} channels, but x has shape {list(x.shape)}")
        values = x.to(_precise_dtype(x))
        if precision is not None:
            precision = self._checked_precision(precision, values)
        sent = functional.dropout(values, self.dropout, self.training)
        if self.raw_mix is not None:
            # Depth 0 is spared the dropout, so training sees the neighbours as the noisier witnesses.
            own = alone(values, precision, self._theta(values.dtype), self.strength)
            parts = self._propagate(sent, edge_index, edge_weight, precision, self.depths[1:])
            mix = self._mix(values.dtype).unflatten(0, (-1, *[1] * (x.ndim + 1 - self.raw_mix.ndim)))
            out = (mix[1:] * parts).sum(0).addcmul(mix[0], own)
        elif self.rotation is not None:
            with torch.autocast(x.device.type, enabled=False):
                basis = self._basis(values.dtype)
                turned = self._propagate(sent @ basis, edge_index, edge_weight, precision, self.depths)
                out = turned.squeeze(0) @ basis.T
        else:
            out = self._propagate(sent, edge_index, edge_weight, precision, self.depths).squeeze(0)
        return out.to(x.dtype)

    def _propagate(
        self, x: Tensor, edges: Tensor | Graph, edge_weight: Tensor | None, precision: Tensor | None, depths: list[int]
    ) -> Tensor:
        """[depths, *x.shape]."""
        theta, table = self._theta(x.dtype), x
        if x.ndim > 2:
            # Leading axes share the graph, so they are further channels.
            table, copies = x.movedim(-2, 0).flatten(1), math.prod(x.shape[:-2])
            if isinstance(theta, Tensor) and theta.ndim:
                theta = theta.repeat(copies)
            if precision is not None and precision.shape[1] > 1:
                precision = precision.repeat(1, copies)
        transformed = is_transformed(x, edge_weight, precision, self.raw_theta)
        graph, weights = prepare(edges, self.masked(edges, edge_weight), table, transformed)
        if not table.shape[1]:
            return torch.stack([x] * len(depths))
        out = propagate(table, graph, weights, precision, theta, self.strength, depths, self.backend, transformed)
        return out if x.ndim == 2 else out.unflatten(2, (*x.shape[:-2], x.shape[-1])).movedim(1, -2).contiguous()

    def _checked_precision(self, precision: Tensor, x: Tensor) -> Tensor:
        nodes, channels = x.shape[-2:]
        # Channels that K mixes cannot have precisions of their own.
        shapes = [(nodes,), (nodes, 1)] + [(nodes, channels)] * (self.rotation is None)
        if not isinstance(precision, Tensor) or not any(precision.shape == shape for shape in shapes):
            found = list(precision.shape) if isinstance(precision, Tensor) else type(precision).__name__
            wanted = " or ".join(str(list(shape)) for shape in shapes)
            raise ValueError(f"precision must be a tensor of shape {wanted}, got {found}")
        check_device("precision", precision.device, x)
        precision = checked_precision(precision.to(x.dtype))
        return precision[:, None] if precision.ndim == 1 else precision

    def _theta(self, dtype: torch.dtype) -> float | Tensor:
        if self.raw_theta is not None:
            return _BOUND * self.raw_theta.to(dtype).tanh()
        return self._start if self._fixed_theta is None else self._fixed_theta.to(dtype)

    def _mix(self, dtype: torch.dtype) -> Tensor:
        assert self.raw_mix is not None
        change = _MIX_PACE * self.raw_mix.to(dtype)
        return torch.cat([change[:-1], change[-1:] + 1])

    def _basis(self, dtype: torch.dtype) -> Tensor:
        """Φ = (I + S)⁻¹ (I − S), for the skew-symmetric S whose upper triangle is `rotation`, row by row."""
        assert self.rotation is not None and self.channels is not None
        identity = torch.eye(self.channels, dtype=dtype, device=self.rotation.device)
        row, column = torch.triu_indices(self.channels, self.channels, 1, device=identity.device)
        upper = torch.zeros_like(identity).index_put((row, column), self.rotation.to(dtype))
        skew = upper - upper.T
        return 2 * torch.linalg.inv_ex(identity + skew)[0] - identity

    def extra_repr(self) -> str:
        settings = {"depth": self.depth, "theta": self._start, "strength": self.strength}
        settings |= {"dropout": self.dropout or None, "channels": self.channels, "learn": self.learn}
        return ", ".join(f"{name}={value!r}" for name, value in settings.items() if value is not None)


def _precise_dtype(values: Tensor | None) -> torch.dtype:
    return torch.float32 if values is None else torch.promote_types(values.dtype, torch.float32)
