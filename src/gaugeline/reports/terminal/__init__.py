"""Runs and comparisons in the terminal, readable at 80 columns."""

from gaugeline.reports.terminal.comparison import show_comparison
from gaugeline.reports.terminal.ranking import show_ranking
from gaugeline.reports.terminal.runs import show_runs

__all__ = ["show_comparison", "show_ranking", "show_runs"]
