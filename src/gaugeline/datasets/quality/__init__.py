"""Quality tools for datasets: lint, duplicate detection, stratified sampling and overlap with a training corpus."""
