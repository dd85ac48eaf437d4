"""Pictures of labels and outputs, as uint8 [H, W, 3] arrays."""
