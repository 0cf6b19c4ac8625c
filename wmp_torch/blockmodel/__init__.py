"""The stochastic block model, with its spectrum, its sampler and its theory."""

from wmp_torch.blockmodel.model import BlockModel

__all__ = ["BlockModel"]
