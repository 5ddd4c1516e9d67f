"""Which values of A met which of B, and how often?

`fit` holds the terms that a patch sums and measures changes to them, `addresses` finds where in
memory misread ones came from, `pursuit` alternates the two, and `wording` names the result.
"""

from .accounts import overruns, tails
from .fit import Fit
from .pursuit import Pursuit
from .views import address_of, k_map
from .wording import paddings, stretches_of_k

__all__ = [
    "Fit",
    "Pursuit",
    "address_of",
    "k_map",
    "overruns",
    "paddings",
    "stretches_of_k",
    "tails",
]
