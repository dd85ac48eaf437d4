#!/usr/bin/env bash
# Rewrites deeplab/protos/ from the .proto files. Run it after changing one.
# Generated code needs a runtime at least as new as its compiler, so this uses
# the compiler of the oldest protobuf that setup.py allows (Python 3.11 to 3.13).
set -euo pipefail
cd "$(dirname "$0")/.."
tools=build/protoc
[ -d "$tools" ] || python3 -m pip install --quiet --target "$tools" grpcio-tools==1.68.1
PYTHONPATH=$tools python3 -m grpc_tools.protoc \
  --proto_path=deeplab/protos=protos --python_out=. --pyi_out=. protos/*.proto
