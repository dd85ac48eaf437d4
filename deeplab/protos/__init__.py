"""Modules generated from protos/*.proto by protos/generate.sh."""
