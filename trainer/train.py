"""python trainer/train.py --config_file FILE: the same as `deeplab train`."""

import sys
from pathlib import Path

if __name__ == "__main__":
    if not __package__:  # Python has put trainer/ on the path, and its packages are one above.
        sys.path[0] = str(Path(__file__).resolve().parents[1])
    from trainer.cli import main

    sys.exit(main(["train", *sys.argv[1:]]))
