"""The stochastic block model: its spectrum, what the theory says of it, and samples from it."""

import math
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
import torch
from torch import Tensor

from wmp_torch.blockmodel import theory
from wmp_torch.blockmodel.spectrum import Spectrum
from wmp_torch.native.settings import plain_settings


class BlockModel:
    """Nodes in k classes; two nodes of classes i and j are joined with probability `probs[i, j]`.

    Tensors are on the CPU, and float64 except for `sizes`. A model does not change once built.

    Args:
        sizes: [k] nodes in each class, the paper's N.
        probs: [k, k] symmetric edge probabilities, the paper's Q.
    """

    @plain_settings
    def __init__(self, sizes: Any, probs: Any) -> None:
        self.sizes = _checked_sizes(sizes)
        self.probs = _checked_probs(probs, len(self.sizes))
        self.num_nodes = int(self.sizes.sum())
        self.num_classes = len(self.sizes)

    @classmethod
    @plain_settings
    def planted(cls, num_nodes: int, num_classes: int, mean_degree: float, theta: float) -> "BlockModel":
        """Classes as equal as `num_nodes` allows, of one mean degree, with K = θI + (1−θ)1πᵀ."""
        if not (float(num_nodes).is_integer() and float(num_classes).is_integer() and 2 <= num_classes <= num_nodes):
            raise ValueError(
                f"expected whole numbers with 2 <= num_classes <= num_nodes, got {num_classes} and {num_nodes}"
            )
        n, k = int(num_nodes), int(num_classes)
        if not -1 / (k - 1) <= theta <= 1:
            raise ValueError(f"with {k} classes theta must be in [{-1 / (k - 1):.4g}, 1], got {theta}")
        sizes = n // k + (torch.arange(k) < n % k)
        unit_probs = (theta / sizes.double()).diag() + (1 - theta) / n
        most = 1 / float(unit_probs.max())
        if not 0 <= mean_degree <= most * (1 + 1e-12):
            raise ValueError(f"with these sizes and theta, mean_degree must be in [0, {most:.6g}], got {mean_degree}")
        return cls(sizes, (mean_degree * unit_probs).clamp(0, 1))

    @classmethod
    @plain_settings
    def from_spectrum(cls, spectrum: Spectrum, sizes: Any, mean_degree: float) -> "BlockModel":
        """The model with this K and these shares of arc ends. Probabilities are clipped into [0, 1]."""
        counts = _checked_sizes(sizes).double()
        if len(counts) != len(spectrum.pi):
            raise ValueError(f"the spectrum has {len(spectrum.pi)} classes, but sizes has {len(counts)}")
        if not 0 <= mean_degree < math.inf:
            raise ValueError(f"mean_degree must be finite and not negative, got {mean_degree}")
        arcs = spectrum.pi[:, None] * spectrum.transition * (mean_degree * counts.sum())
        pairs = counts.outer(counts)
        return cls(counts, torch.where(pairs > 0, (arcs + arcs.T) / (2 * pairs), 0).clamp(0, 1))

    @property
    def shares(self) -> Tensor:
        """[k] each class's share of the nodes."""
        return self.sizes.double() / self.num_nodes

    @property
    def mean_matrix(self) -> Tensor:
        """M = Q diag(N) [k, k]: how many neighbours of class j a node of class i expects."""
        return self.probs * self.sizes

    @property
    def mean_degrees(self) -> Tensor:
        """QN [k]: the mean degree in each class."""
        return self.mean_matrix.sum(1)

    @property
    @plain_settings
    def transition(self) -> Tensor:
        """K [k, k]: the class of a neighbour, given one's own. A class without edges gets an uninformative row."""
        ends = self.sizes * self.mean_degrees
        blind = ends / ends.sum() if ends.any() else self.shares
        return torch.where(ends[:, None] > 0, self.mean_matrix / self.mean_degrees[:, None], blind)

    @cached_property
    @plain_settings
    def spectrum(self) -> Spectrum:
        """The k−1 non-constant eigenpairs of K."""
        return Spectrum.from_joint(self.sizes[:, None] * self.mean_matrix)

    @property
    def eigenvectors(self) -> Tensor:
        """[k, k−1] right eigenvectors of K for `spectrum.theta`, of unit length."""
        return torch.nn.functional.normalize(self.spectrum.phi, dim=0)

    @property
    def theta(self) -> float:
        """θ = λ₂(K), ordered by modulus: negative when edges prefer to join unlike classes."""
        return min(max(float(self.spectrum.theta[0]), -1.0), 1.0)

    @cached_property
    def branching(self) -> float:
        """λ = λ₁(M): the factor by which a neighbourhood grows with each step."""
        root = self.sizes.double().sqrt()
        return float(torch.linalg.eigvalsh(root[:, None] * self.probs * root)[-1])

    @property
    def snr(self) -> float:
        """λθ². The Kesten-Stigum threshold is at 1."""
        return self.branching * self.theta**2

    @property
    def above_threshold(self) -> bool:
        """SNR > 1: labels stay informative however far they are from a node."""
        return self.snr > 1 + theory.TOLERANCE

    @cached_property
    @plain_settings
    def w(self) -> Tensor:
        """[k] the paper's w: a unit eigenvector for θ, chosen to keep the classes apart if θ is repeated."""
        return theory.leading_eigenvector(self.spectrum)

    @plain_settings
    def identifiable_sets(self) -> list[list[int]]:
        """The sets of classes that far-away labels tell apart, along every eigenvector with λθⱼ² > 1.

        Below the threshold all classes form one set. For `w` alone, see `paper.identifiable_sets(model.w)`.
        """
        above = self.branching * self.spectrum.theta**2 > 1 + theory.TOLERANCE
        return theory.identifiable_sets(self.eigenvectors * above)

    @plain_settings
    def error_bound(self) -> float:
        """The worst-class chance that the paper's algorithm ends in the wrong set of `w`, as depth grows.

        It takes E* = 1/(SNR − 1), as on a regular tree, and assumes a sparse graph and classes of one mean degree.
        Where the theory promises nothing it is ½ for two classes, and 1 for more.
        """
        energy = theory.regular_energy(self.snr)
        if self.num_classes == 2:
            return float(theory.two_class_bound(energy))
        rivals = 2 if len(theory.identifiable_sets(self.w)) > 2 else 1
        return min(1.0, rivals * float(theory.pairwise_bound(energy, self.w)))

    @plain_settings
    def error_floor(self, delta: float) -> float:
        """The worst-class error that no method beats from far-away noisy labels; 0 where the theory gives none.

        With more than two classes the paper proves it only for small enough `delta`, and does not say how small.
        """
        if not 0 <= delta <= 1:
            raise ValueError(f"delta must be in [0, 1], got {delta}")
        if self.num_classes == 2:
            return theory.two_class_floor(self.branching, self.theta, delta)
        return theory.many_class_floor(self.branching, self.theta, self.num_classes)[0]

    @plain_settings
    def sample(self, seed: int = 0, device: torch.device | str | None = None) -> tuple[Tensor, Tensor]:
        """Draw a graph, the same for one seed on every device, in time linear in its size.

        Returns:
            edge_index: [2, 2m] int64, both directions of each edge; the second half reverses the first.
            y: [n] int64 classes, in shuffled order.
        """
        from wmp_torch.blockmodel.sampler import sample_graph  # Numba is slow to import

        if not isinstance(seed, Integral) or seed < 0:
            raise ValueError(f"seed must be a whole number that is not negative, got {seed!r}")
        edge_index, y = sample_graph(self.sizes.numpy(), self.probs.numpy(), int(seed))
        return torch.from_numpy(edge_index).to(device), torch.from_numpy(y).to(device)

    def __repr__(self) -> str:
        return (
            f"BlockModel(num_nodes={self.num_nodes}, num_classes={self.num_classes}, "
            f"mean_degree={float(self.shares @ self.mean_degrees):.3g}, theta={self.theta:.3g}, snr={self.snr:.3g})"
        )


def _as_float64(values: Any, name: str) -> Tensor:
    """A private copy on the CPU."""
    if isinstance(values, Tensor):
        values = values.detach().cpu().to(torch.promote_types(values.dtype, torch.float64)).numpy()
    try:
        return torch.from_numpy(np.asarray(values).astype(np.float64, order="C", casting="same_kind"))
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a rectangular array of real numbers: {error}") from None


def _checked_sizes(values: Any) -> Tensor:
    sizes = _as_float64(values, "sizes")
    if sizes.ndim != 1 or len(sizes) < 2:
        raise ValueError(f"sizes must have shape [k], for two classes or more, got {list(sizes.shape)}")
    # Shares times n are whole only up to rounding.
    whole = sizes.round()
    bad = ~(((sizes - whole).abs() <= 1e-9 * whole) & (sizes >= 0) & (sizes < 2**53))
    if bad.any():
        i = int(bad.nonzero()[0])
        raise ValueError(f"sizes must be counts of nodes (not shares), but sizes[{i}] is {float(sizes[i])}")
    if not whole.any():
        raise ValueError("sizes are all 0: the model has no nodes")
    return whole.long()


def _checked_probs(values: Any, k: int) -> Tensor:
    probs = _as_float64(values, "probs")
    if probs.shape != (k, k):
        raise ValueError(f"probs must have shape [{k}, {k}] to match sizes, got {list(probs.shape)}")
    outside = ~((probs >= 0) & (probs <= 1))
    if outside.any():
        i, j = outside.nonzero()[0].tolist()
        hint = "; divide rates by the number of nodes" if probs[i, j] > 1 else ""
        raise ValueError(f"probs must lie in [0, 1], but probs[{i}, {j}] is {float(probs[i, j])}{hint}")
    uneven = ~torch.isclose(probs, probs.T, rtol=1e-6, atol=1e-12 * float(probs.max()))
    if uneven.any():
        i, j = uneven.nonzero()[0].tolist()
        raise ValueError(
            f"probs must be symmetric, but probs[{i}, {j}] is {float(probs[i, j])} "
            f"and probs[{j}, {i}] is {float(probs[j, i])}"
        )
    return (probs + probs.T) / 2
