"""Building blocks of the networks. They take plain keywords and [B, H, W, C] features."""
