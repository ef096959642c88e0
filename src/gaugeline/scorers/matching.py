"""Sets what was given against what was expected."""


def precision_recall_f1(right: float, given: float, expected: float) -> tuple[float, float, float]:
    """From 0 to 1. With nothing right all are 0, as in scikit-learn."""
    return (right / given, right / expected, 2 * right / (given + expected)) if right else (0, 0, 0)
