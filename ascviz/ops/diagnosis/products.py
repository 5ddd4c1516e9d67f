"""The matmul operators, in the terms of `av.diagnose`."""
