"""A small result of every kind, and with every kind of argument."""

import importlib
import inspect
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

import ascviz as av
from ascviz.dump import Damage, Dropped, Fault, Printf
from ascviz.result import Result
from ascviz.studies import exercises
from ascviz.verdicts.diagnose import diagnose_product

M, N, K = 8, 16, 96
_rng = np.random.default_rng(0)
A, B = (_rng.standard_normal(shape).astype(np.float16) for shape in ((M, K), (K, N)))
EXACT = np.float64(A) @ np.float64(B)
C = np.float32(EXACT)
SHORT = np.float32(np.float64(A[:, :64]) @ np.float64(B[:64]))
Q = _rng.standard_normal((1, 1, 8, 16)).astype(np.float16)
SPLIT = av.Kernel(split_k=3)


def result_classes(of_models):
    """Every class of result that a user can get, from av.torch or from the rest."""

    def below(base):
        return {each for sub in base.__subclasses__() for each in (sub, *below(sub))}

    def is_wanted(module):
        package = f"{module}.".split(".")[1]
        return (package == "torch") == of_models and package not in ("__main__", "cli", "widgets")

    root = Path(av.__file__).parent
    for path in root.rglob("*.py"):
        module = ".".join(path.relative_to(root.parent).with_suffix("").parts)
        if is_wanted(module) and "class " in path.read_text(encoding="utf-8"):
            importlib.import_module(module.removesuffix(".__init__"))
    ours = (kind for kind in below(Result) if kind.__module__.startswith("ascviz."))
    return {kind for kind in ours if is_wanted(kind.__module__) and not inspect.isabstract(kind)}


def own_schedule():
    halves = av.Ordered([av.Partial(range(0, 64, 2)), av.Partial(list(range(1, 64, 2)))], "half")
    total = av.Atomic([halves, av.Partial(range(64, 80), core=1), av.Partial(range(80, K), core=2)])
    return av.Schedule(M, N, K, [av.Block(range(M), range(N), total)], name="mine")


def device_run():
    return av.device.run(A, B, av.Kernel(cores=1), dump=True)


def troubled_dump():
    values = np.ma.MaskedArray(av.cast(A[0, :8], "bf16"), np.arange(8) > 5)
    return av.Dump(
        [av.Record(values, desc=1, position="UB", core=0, core_type="AIV", decimals=6)],
        dropped=(Dropped(2, "UB", 0, "AIV", 64, "the buffer is full"),),
        damage=(Damage("line 3", "it is cut off"),),
        faults=(Fault("aicore", 0x800000, 3, text="out of range"),),
        prints=(Printf("hello"),),
        skipped=(("core", "it is no dump"),),
    )


def stitched():
    tiling = av.plan(M, 32, K, cores=2, base_n=16)
    dump = av.device.run(A, np.hstack([B, B]), tiling, dump="L0C").dump
    return av.stitch(dump[:1], tiling)


def launched():
    device = av.device.Device()
    x = device.zeros("x", 16, "half")
    device.zeros("y", 64, "half")
    return device.launch(lambda core: x[8].read(32))


def folder():
    with tempfile.TemporaryDirectory() as name:
        for stem, array in {"a": A, "b": B, "output": SHORT, "golden": C}.items():
            array.tofile(Path(name, f"{stem}.bin"))
        return av.diagnose_folder(name)


def under_options():
    with av.acl.options(cann9=True):
        av.acl.aclrtCtxSetSysParamOpt(av.acl.ACL_OPT_DETERMINISTIC, 1)
        return av.variance(A, B, SPLIT, runs=3)


def with_fixpipe():
    a, b = av.cast(A * 20, "int8"), av.cast(B * 20, "int8")
    fixpipe = av.Fixpipe(np.linspace(0.001, 0.002, N), offset=3, relu=True)
    return av.trace(a, b, av.Kernel(out_dtype="int8", fixpipe=fixpipe), (1, 2))


def in_mx():
    a, b = av.quantize_mx(A, "mxfp4", axis=1), av.quantize_mx(B, "mxfp4", axis=0)
    return av.trace(a, b, av.Kernel("950PR"))


def calibration():
    return av.probe(lambda a, b: av.matmul(a, b), k=32)


# Each opens as the result itself.
LIVE = {
    "compare": lambda: av.compare(SHORT, EXACT, C, tiling=av.plan(M, N, K)).under("mere_mare"),
    "compare-masked": lambda: av.compare(
        np.ma.MaskedArray(av.cast(C, "bf16"), C > 9), EXACT, dtype=np.float16
    ),
    "compare-fp8": lambda: av.compare(av.cast(C, "e5m2"), av.cast(C, "hifloat8")),
    "diagnose": lambda: av.diagnose(A, np.asfortranarray(B), SHORT, scale=np.float32(1)),
    "diagnose-dump": lambda: av.diagnose(A, B, device_run().dump, av.Kernel(cores=1)),
    "diagnose-folder": folder,
    "diagnose-groups": lambda: diagnose_product(A, B[None], C, b_of_row=np.zeros(M, int)),
    "variance": lambda: av.variance(A, B, own_schedule(), runs=4, seed=None),
    "variance-options": under_options,
    "variance-trace": lambda: av.variance(A, B, SPLIT, runs=3).at_level(1).trace(1, 2, run=2),
    "rows": lambda: av.row_consistency(A[0], B, av.Kernel(k_shift=True), m=32),
    "batches": lambda: av.batch_consistency(
        A[0], B, av.Kernel(arithmetic=av.Arithmetic(8)), sizes=range(1, 4)
    ),
    "trace-fixpipe": with_fixpipe,
    "trace-mx": in_mx,
    "chips": lambda: av.compare_chips(A, B, seed=None),
    "port": lambda: av.check_port([("Mmad", "float"), ("DataCopy", np.float16)]),
    "tiling": lambda: av.parse_tiling(av.plan(M, N, K).to_dict()),
    "tiling-range": lambda: av.plan((1, 64), N, K, replace(av.get_chip("910B"), cores=3)),
    "estimate": lambda: av.estimate(av.plan(512, 512, 512), determinism=None),
    "sweep": lambda: av.sweep(A, B, dtype=["float16", "bfloat16"]).select(dtype="bf16"),
    "dump": troubled_dump,
    "record": lambda: troubled_dump()[0],
    "stitched": stitched,
    "device-run": device_run,
    "device-launch": launched,
    "memory-map": lambda: launched().memory_map,
    "aocl-threads": lambda: av.aocl.threads({"DLP_NUM_THREADS": 9, "OMP_NUM_THREADS": 2}, cores=4),
    "aocl-plan": lambda: av.aocl.plan(M, N, K, threads={"DLP_NUM_THREADS": 2}),
    "aocl-consistency": lambda: av.aocl.consistency(
        np.float32(A[0]), av.aocl.reorder(np.float32(B)), sizes=[1, 2], threads=[1]
    ),
    "op-diagnose": lambda: av.ops.softmax.diagnose(A, actual=np.abs(A) / K),
    "op-linear": lambda: av.ops.linear.diagnose(A, B.T, None, "relu", actual=np.float16(C)),
    "op-variance": lambda: av.ops.all_reduce.variance(list(A[:4]), "mesh", runs=3, seed=None),
    "op-rows": lambda: av.ops.rms_norm.row_consistency(A, A[0], m=4).at_level(2),
    "op-batches": lambda: av.ops.softmax.batch_consistency(A, sizes=np.array([1, 2])),
    "op-across": lambda: av.ops.reduce_sum.across("order", ["tree", "sequential"], A),
    "op-phases": lambda: av.ops.attention_phases(Q, Q, Q),
}
# Each took something that no file can hold, and opens as it was saved.
DATA = {
    "custom": lambda: av.ops.custom(np.tanh).diagnose(A, actual=np.clip(A, -1, 1)),
    "activation": lambda: av.diagnose(A, B, np.abs(C), activation=lambda x: abs(x)),
    "calibration": calibration,
    "altered": lambda: replace(av.compare(C, EXACT), notes=("Mine.",)),
    "feedback": lambda: exercises.tallest_block(16),
}
