"""Systems for which TensorFlow or Orbit's package has no build. setup.py reads this too."""

import platform


def platform_fault() -> str:
    """What to tell the user; empty where deeplab can be installed."""
    system, machine = platform.system(), platform.machine()
    if system == "Windows":
        return (
            "deeplab does not run on native Windows, for which tensorflow-text has no build. "
            "Run `wsl --install`, and install deeplab inside WSL 2, where NVIDIA GPUs work too."
        )
    if system == "Darwin" and machine == "x86_64":
        return (
            "deeplab does not run on Intel Macs, for which TensorFlow 2.20 has no build. Use a "
            "Linux container or Colab. On Apple silicon, use an arm64 Python instead of this one."
        )
    return ""
