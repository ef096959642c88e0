"""New cases: generated from documents or existing cases, and perturbed variants."""
