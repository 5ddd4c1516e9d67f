"""Outside data and independent references that both the tests and the benchmarks measure by."""
