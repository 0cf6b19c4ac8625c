"""Labels and guesses, as the precisions and means that the recursion starts from."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from wmp_torch.blockmodel.spectrum import Spectrum
from wmp_torch.engine.layout import SAME_THETA
from wmp_torch.graph import Graph

# The precision of a label that is known for certain.
TRUSTED = 1e3
_MAX_RELIABILITY = 0.99


@dataclass(frozen=True)
class Evidence:
    """A table of what nodes know by themselves, in each run. Many nodes may share a row, and row 0 is nothing.

    Attributes:
        nodes: [count] int64, the nodes that have any evidence, each once.
        rows: [count] int64, their rows of the table.
        precision: p, which broadcasts to [table, runs, k−1]. It is equal for directions with equal |θ|.
        current: p·z, [table, runs, k−1].
        leaning: [table, runs] int64, the class that a row favours, or −1.
    """

    nodes: Tensor
    rows: Tensor
    precision: Tensor
    current: Tensor
    leaning: Tensor

    @classmethod
    def from_labels(
        cls,
        spectra: Sequence[Spectrum],
        nodes: Tensor,
        labels: Tensor,
        *,
        fold: Tensor | None = None,
        shown: Tensor | None = None,
        precision: float | Tensor = TRUSTED,
    ) -> "Evidence":
        """Trusted `labels` [count] of `nodes` [count].

        Args:
            fold: [count], each label's fold; by default all are in fold 0.
            shown: [folds, runs] bool, the folds that each run sees; by default all.
            precision: a number, or one for each run.
        """
        phi = torch.stack([spectrum.phi for spectrum in spectra], dim=1)
        classes, runs, _ = phi.shape
        shown = torch.ones(1, runs, dtype=torch.bool) if shown is None else shown.cpu()
        shown = torch.cat([shown.new_zeros(1, runs), shown.repeat_interleave(classes, dim=0)])
        label = (torch.arange(len(shown)) - 1) % classes
        certainty = (shown * torch.as_tensor(precision, dtype=phi.dtype))[..., None]
        rows = labels + 1 if fold is None else labels + 1 + classes * fold
        return cls(nodes, rows, certainty, certainty * phi[label], torch.where(shown, label[:, None], -1))

    @classmethod
    def from_guesses(
        cls,
        graph: Graph,
        spectra: Sequence[Spectrum],
        nodes: Tensor,
        beliefs: Tensor,
        rows: Tensor | None = None,
        shown: Tensor | None = None,
    ) -> "Evidence":
        """Class probabilities of `nodes` [count].

        Args:
            beliefs: [table, k], or [table, runs, k].
            rows: [count], each node's row of `beliefs`; by default its own.
            shown: [table, runs] bool, the rows that each run sees; by default all.
        """
        device, runs = beliefs.device, len(spectra)
        beliefs = beliefs[:, None].expand(-1, runs, -1) if beliefs.ndim == 2 else beliefs
        rows = torch.arange(len(nodes), device=device) if rows is None else rows
        phi = torch.stack([spectrum.phi for spectrum in spectra]).to(beliefs)
        mean = torch.einsum("trk,rkd->trd", beliefs, phi)

        uses = torch.bincount(rows, minlength=len(beliefs)).to(beliefs)
        uses /= graph.total(uses.double().sum()).clamp(min=1).to(uses)
        reliability = graph.total((uses[:, None, None] * mean.square()).sum(0).double())
        # Weak guesses all favour the largest class, so a guess leans to where it departs from the usual one.
        usual = graph.total((uses[:, None, None] * beliefs).sum(0).double()).to(beliefs)
        # Directions with one |θ| share a conductance, and their basis is arbitrary, so they share ρ too.
        size = torch.stack([spectrum.theta for spectrum in spectra]).abs().to(device)
        alike = (size[:, :, None] - size[:, None, :]).abs() <= SAME_THETA
        reliability = ((alike * reliability[:, None, :]).sum(2) / alike.sum(2)).clamp(max=_MAX_RELIABILITY).to(mean)

        scale = (1 / (1 - reliability)).expand_as(mean)
        # Where all guesses are alike, none departs, and each leans to its own class.
        leaning = (beliefs - 0.999 * usual).argmax(2)
        if shown is not None:
            scale, leaning = scale * shown[..., None], torch.where(shown, leaning, -1)
        table = [_below_nothing(reliability * scale, 0), _below_nothing(mean * scale, 0), _below_nothing(leaning, -1)]
        return cls(nodes, rows + 1, *table)

    def over(self, other: "Evidence", num_nodes: int) -> "Evidence":
        """This evidence, and `other` in the nodes and runs where this has none."""
        device, directions = self.nodes.device, self.current.shape[2]
        others_row = other.index(num_nodes)[self.nodes].long()
        stands = (self.leaning >= 0).to(device)[self.rows]

        def joined(mine: Tensor, theirs: Tensor) -> Tensor:
            mine, theirs = mine.to(device, theirs.dtype), theirs.to(device)
            if mine.ndim == 2:
                return torch.cat([theirs, torch.where(stands, mine[self.rows], theirs[others_row])])
            theirs = theirs.expand(-1, stands.shape[1], directions)
            return torch.cat([theirs, torch.where(stands[..., None], mine[self.rows], theirs[others_row])])

        index = other.index(num_nodes).long()
        index[self.nodes] = len(other.current) + torch.arange(len(self.nodes), device=device)
        nodes = index.nonzero()[:, 0]
        table = [joined(getattr(self, name), getattr(other, name)) for name in ("precision", "current", "leaning")]
        return Evidence(nodes, index[nodes], *table)

    def index(self, num_nodes: int) -> Tensor:
        """[n] int32, each node's row."""
        index = torch.zeros(num_nodes, dtype=torch.int32, device=self.nodes.device)
        return index.index_copy_(0, self.nodes, self.rows.int())


def _below_nothing(table: Tensor, nothing: int) -> Tensor:
    return torch.cat([table.new_full((1, *table.shape[1:]), nothing), table])
