import sys

from gaugeline.cli import program

sys.exit(program())
