"""The report model of runs, comparisons and rankings, and its renderers for the terminal, files, pages and chat."""
