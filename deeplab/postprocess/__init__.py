"""From a network's outputs for one image to label maps, with static shapes throughout."""
