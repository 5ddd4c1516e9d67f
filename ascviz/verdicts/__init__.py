"""Whether an output is right: against a golden, or against what rounding can do."""
