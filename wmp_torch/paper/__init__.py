"""The algorithms and bounds of Cai, Liang and Rakhlin (JMLR 21, 2020), in the paper's own terms."""

from wmp_torch.blockmodel.theory import (
    concentration_bound,
    identifiable_sets,
    many_class_floor,
    pairwise_bound,
    regular_energy,
    separation,
    strong_recovery_snr,
    two_class_bound,
    two_class_floor,
)
from wmp_torch.paper.algorithms import Messages, algorithm1, algorithm2
from wmp_torch.paper.belief import belief_propagation, log_odds_message, tree_posterior
from wmp_torch.paper.experiment import PUBLISHED_ERRORS, experiment
from wmp_torch.paper.flow import Flow, branching_number, min_energy_flow, uniform_flow, unit_flow
from wmp_torch.paper.forest import Forest
from wmp_torch.paper.simulate import broadcast, galton_watson, noisy_labels, partial_labels, regular_trees
from wmp_torch.paper.spectral import spectral
from wmp_torch.paper.trees import build_trees, tree_chunks
from wmp_torch.paper.walk_counts import amp

__all__ = [
    "PUBLISHED_ERRORS",
    "Flow",
    "Forest",
    "Messages",
    "algorithm1",
    "algorithm2",
    "amp",
    "belief_propagation",
    "branching_number",
    "broadcast",
    "build_trees",
    "concentration_bound",
    "experiment",
    "galton_watson",
    "identifiable_sets",
    "log_odds_message",
    "many_class_floor",
    "min_energy_flow",
    "noisy_labels",
    "pairwise_bound",
    "partial_labels",
    "regular_energy",
    "regular_trees",
    "separation",
    "spectral",
    "strong_recovery_snr",
    "tree_chunks",
    "tree_posterior",
    "two_class_bound",
    "two_class_floor",
    "uniform_flow",
    "unit_flow",
]
