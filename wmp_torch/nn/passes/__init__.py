"""The forward and backward passes of the layer, with their own kernels."""
