"""Which values of A met which of B, and how often?

`fit` holds the terms that a patch sums and measures changes to them, `addresses` finds where in
memory misread ones came from, `pursuit` alternates the two, and `wording` names the result.
"""

from .fit import Fit
from .pursuit import counted_terms, lost_terms, misread_terms, short_or_long
from .views import address_of, k_map
from .wording import paddings, stretches_of_k

__all__ = [
    "Fit",
    "address_of",
    "counted_terms",
    "k_map",
    "lost_terms",
    "misread_terms",
    "paddings",
    "short_or_long",
    "stretches_of_k",
]
