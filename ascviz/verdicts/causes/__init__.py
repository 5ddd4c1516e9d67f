"""What did the kernel do instead? Ask the output, then confirm the answer by simulating it.

`explain` takes one suspect at a time. Each measurement looks at a `patch` around it and offers an
`account`: `terms` (which values of A met which of B), `placement` and `layouts` (where a value
belongs in C), `epilogues`, `factors` and `tables` (a function of the right value), and `fills`.
`reach` finds how much of C the best account reproduces. `residue` measures what none does.
"""

from .explain import explain
from .findings import ADVICE, CAUSES, Cause, Findings
from .maps import Maps, Origin

__all__ = ["ADVICE", "CAUSES", "Cause", "Findings", "Maps", "Origin", "explain"]
