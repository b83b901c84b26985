"""`python -m gpufleet` is the command, for an install whose `bin` is not on PATH."""

import os
import sys

from ._command import find_program

if __name__ == "__main__":
    os.execv(find_program(), ["gpufleet", *sys.argv[1:]])
