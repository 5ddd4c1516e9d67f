"""`ascviz diagnose`, given the folder of an msprobe dump, or two."""

from argparse import Namespace

from ..errors import Argument, AscvizError
from ..sim import Kernel
from ..torch.msprobe import diagnose
from .report import Exit, Report

# What describes a single matmul. The dump states these itself, for each call.
_OF_A_MATMUL = (
    *("bias", "scale", "pertoken_scale", "activation", "group_list", "dtype", "out_dtype"),
    *("bias_dtype", "shape", "trans_a", "trans_b", "tiling", "schedule", "split_k", "k_shift"),
    "determinism",
)


def run(args: Namespace) -> Report:
    if args.actual or any(x and x.part for x in (args.a, args.b)):
        raise AscvizError("Give the folder of one msprobe dump, or of two to compare.")
    if given := [name for name in _OF_A_MATMUL if getattr(args, name) not in (None, False)]:
        raise AscvizError(Argument(given[0]), " does not apply to an msprobe dump. Leave it out.")
    kernel = Kernel(args.chip, overflow=args.overflow, hf32=args.hf32)
    other = args.b and args.b.path
    result = diagnose(args.a.path, other, eps=args.eps, kernel=kernel, partial=args.partial)
    status = Exit[result.outcome.upper()]
    return Report(status, result.report.splitlines(), result.to_dict, result)
