"""Panoptic segmentation with the DeepLab family of models."""
