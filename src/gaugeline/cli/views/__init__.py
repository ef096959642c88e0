"""Runs and comparisons in the terminal, readable at 80 columns."""

from gaugeline.cli.views.comparison import show_comparison
from gaugeline.cli.views.ranking import show_ranking
from gaugeline.cli.views.runs import show_runs

__all__ = ["show_comparison", "show_ranking", "show_runs"]
