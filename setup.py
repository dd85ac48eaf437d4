"""Builds the `deeplab` library, the `trainer` runner and the recipes in configs/."""

import runpy

from setuptools import find_packages, setup

# Otherwise pip would search for minutes, and then blame a dependency.
if fault := runpy.run_path("trainer/platforms.py")["platform_fault"]():
    raise SystemExit(fault)

ONNX = ["onnxruntime>=1.18", "tf2onnx>=1.17"]

setup(
    name="deeplab",
    version="0.2.0",
    description="Panoptic segmentation training for the DeepLab family, on current TensorFlow",
    license="Apache-2.0",
    python_requires=">=3.11,<3.14",
    packages=[*find_packages(include=["deeplab*", "trainer*"]), "deeplab.configs"],
    package_dir={"deeplab.configs": "configs"},
    package_data={
        "": ["*.pyi", "classes/*.csv", "*.txt", "*.template", "*.html", "py.typed"],
        "deeplab.configs": ["**/*.textproto"],
    },
    install_requires=[
        "absl-py>=1.4",  # A dependency of tf-models-official holds it below 2.
        "ai-edge-litert>=1.0",
        "av>=14.1",
        "contourpy>=1.2",
        "defusedxml>=0.7",
        "google-crc32c>=1.6",
        "huggingface_hub>=0.30",
        "imagecodecs>=2024.9",
        "jinja2>=3.1",
        "keras>=3.16,<4",
        "matplotlib>=3.8",
        "ml_dtypes>=0.5.1,<0.6",  # With 0.7, importing it adds 0.7 s to every command.
        "numpy>=2.0",
        "opencv-python-headless>=5",
        "pi-heif>=1.0",
        "pypng>=0.20220715",
        "pillow>=11.3",
        "platformdirs>=4",
        "protobuf>=5.28.1",
        "pycocotools>=2.0.8",
        "pyyaml>=6",
        "requests>=2.32",
        "rich>=13.7",
        "safetensors>=0.4.3",
        "scipy>=1.11",
        "simplejpeg>=1.8",
        "tensorboard~=2.20.0",
        "tensorflow~=2.20.0",
        "tensorflow-datasets>=4.9",
        "tifffile>=2024.8",
        "tqdm>=4.66",
        "urllib3>=2",  # Version 1 takes a download that was cut short for a whole one.
        # Google ships Orbit only inside this package; "orbit" on PyPI is unrelated.
        "tf-models-official~=2.20.0",
    ],
    extras_require={
        "gpu": ["tensorflow[and-cuda]~=2.20.0"],
        "onnx": ONNX,
        "dev": [
            *ONNX,
            "grpcio-tools",
            "hypothesis",
            "ipykernel",
            "mypy",
            "nbclient",
            "pytest",
            "pytest-xdist",
            "ruff",
            "types-defusedxml",
            "types-protobuf",
            "types-pyyaml",
            "types-requests",
        ],
    },
    entry_points={"console_scripts": ["deeplab = trainer.cli:main"]},
)
