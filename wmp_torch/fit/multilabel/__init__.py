"""The fit for many yes-or-no targets at once, of which a node may have several."""
