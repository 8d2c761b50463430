"""``python -m xpod``."""

import sys

from xpod.cli import main

if __name__ == "__main__":
    sys.exit(main())
