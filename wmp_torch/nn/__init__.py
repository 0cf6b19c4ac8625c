"""Weighted message passing as a differentiable layer."""

from wmp_torch.nn.conv import WMPConv

__all__ = ["WMPConv"]
