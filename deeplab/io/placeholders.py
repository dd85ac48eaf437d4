"""${NAME} in a text, which stands for an environment variable."""

import os
import re

PLACEHOLDER = re.compile(r"\$\{(\w+)\}")


def fill(text: str) -> str:
    """Leaves those that the environment lacks."""
    return PLACEHOLDER.sub(lambda match: os.environ.get(match[1], match[0]), text)
