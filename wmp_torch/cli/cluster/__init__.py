"""The command under torchrun."""
