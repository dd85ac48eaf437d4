"""Bytes, JSON, photos and video, on a disk, in a bucket or at a web address."""
