import gzip
import json
import random
import warnings
from dataclasses import replace

import numpy as np
import pytest

import ascviz as av
from ascviz.files import parse_tilings
from ascviz.tiling import read_tilings

T = av.plan(1000, 640, 2048, bias=True)
OTHER = av.plan(16, 256, 8192, split_k=8)
WORDS = list(T.to_dict().values())
LOGGED = """M N Ka Kb singleCoreM singleCoreN singleCoreK baseM baseN baseK depthA1 depthB1
    depthAL1CacheUB depthBL1CacheUB stepM stepN isBias transLength iterateOrder shareMode usedL1Size
    usedL0CSize usedUBSize batchM batchN singleBatchM singleBatchN stepKa stepKb"""


def log(t, pid=71):
    fields = t.to_dict()
    fields |= {
        "usedL1Size": t.share_l1_size,
        "usedL0CSize": t.share_l0c_size,
        "usedUBSize": t.share_ub_size,
    }
    prefix = f"[INFO] ASCENDCKERNEL({pid},run):2026-01-02-03:04:05.678.901 [base.cpp:9][Print]"
    return "".join(f"{prefix} MatmulTiling: {n:<14}= {fields[n]}\n" for n in LOGGED.split())


LISTING = "".join(f"tiling.{name:<14} = {value}\n" for name, value in T.to_dict().items())
FORMS = {
    "dict": T.to_dict(),
    "our names": {name: getattr(T, name) for name in av.tiling.FIELDS.values()},
    "log": log(T),
    "log among other text": f"M = 3, baseM = 7\nl1Size = 524032\n{log(T)}N: 5 done\n",
    "log from Windows": ("\ufeff" + log(T).replace("\n", "\r\n")).encode(),
    "log as UTF-16": log(T).encode("utf-16"),
    "gzipped log": gzip.compress(log(T).encode()),
    "gzipped blob": gzip.compress(T.to_bytes()),
    "host code": T.to_cpp(),
    "assignments": "".join(
        f"tiling.{n} = {x}u; // was 7\n" for n, x in sorted(T.to_dict().items())
    ),
    "Markdown": "".join(f"| `{name}` | {value} |\n" for name, value in T.to_dict().items()),
    "defines": "".join(f"#define {name} {value:#x}\n" for name, value in T.to_dict().items()),
    "log with bare CRs": log(T).replace("\n", "\r"),
    "log in colour": log(T).replace("\n", "\x1b[0m\n").replace("= ", "= \x1b[32m"),
    "log after GBK text": "开始".encode("gbk") + log(T).encode(),
    "log repeated": log(T) * 3,
    "listing": LISTING + "tiling.L1Ratio = 0.75\n",
    "pairs": ", ".join(f"{name}: {value}" for name, value in T.to_dict().items()),
    "setters": "".join(f"t.set_{name}({value});\n" for name, value in T.to_dict().items()),
    "pasted dict": repr(T.to_dict()),
    "JSON": json.dumps(T.to_dict()),
    "nested JSON": json.dumps({"M": 5, "ops": [{"note": "x", **T.to_dict()}]}, indent=1),
    "JSON words": json.dumps(WORDS),
    "words": " ".join(map(str, WORDS)),
    "words in a column": "\n".join(map(str, WORDS)),
    "words after a time": "12:00:01 rank 3 " + " ".join(map(str, [*WORDS, 4294967295])),
    "list": WORDS,
    "array": np.array(WORDS, np.int32),
    "blob": T.to_bytes(),
    "blob as an array": np.frombuffer(T.to_bytes(), np.uint8),
    "longer blob": T.to_bytes() + bytes(range(80)),
    "blob inside an operator's struct": np.int32([7, 1]).tobytes() + T.to_bytes() + b"\1\0",
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_tiling(form):
    assert av.parse_tiling(FORMS[form], "910B", "half") == T


def test_what_was_assumed_is_said():
    from_log = av.parse_tiling(log(T), "910B", "half", "float")
    assert from_log.assumed == ("used_core_num", "db_l0a", "db_l0b", "db_l0c")
    assert f"Assumed: usedCoreNum={T.used_core_num}, dbL0A=2" in from_log.summary
    assert av.parse_tiling(T.to_bytes(), "910B", "half", "float").assumed == ()
    assert av.parse_tiling(T.to_bytes()).assumed == ("chip", "dtype", "out_dtype")


@pytest.mark.parametrize("dtype", ["float16", "float32", "int8", "int4"])
def test_the_element_width_follows_from_the_l1_size(dtype):
    t = av.parse_tiling(log(av.plan(4096, 4096, 4096, dtype=dtype, bias=True)))
    assert (t.dtype.name, t.valid) == (dtype, True)


def test_a_few_fields_are_enough():
    t = av.parse_tiling(
        {"M": 64, "N": 32, "K": 512, "baseM": 64, "baseN": 32, "baseK": 64.0, "depthA1": "8"}
    )
    assert (t.single_core_k, t.step_ka, t.depth_b1, t.used_core_num) == (512, 4, 1, 1)
    assert t.valid


def test_an_illegal_tiling_loads():
    t = av.parse_tiling(log(replace(T, depth_a1=11)), dtype="half")
    assert [v.rule for v in t.violations()] == ["depth"]


def test_several_tilings_need_an_index(tmp_path):
    path = tmp_path / "run.log"
    path.write_text(log(T) + log(OTHER) + log(T))
    with pytest.raises(av.FileFormatError, match=r"(?s)2 different.*1: <Tiling 16x256x8192"):
        av.read_tiling(path)
    assert av.read_tiling(path, index=-1) == OTHER
    assert read_tilings(str(path)) == parse_tilings(T.to_bytes() + OTHER.to_bytes()) == [T, OTHER]
    with pytest.raises(av.AscvizError, match="index"):
        av.read_tiling(path, index=2)


def test_interleaved_processes_stay_apart():
    pairs = zip(log(T, 1).splitlines(), log(OTHER, 2).splitlines(), strict=True)
    assert parse_tilings("\n".join(line for pair in pairs for line in pair)) == [T, OTHER]


def test_a_cut_off_log_yields_what_is_whole():
    lines = log(OTHER).splitlines(keepends=True)
    with pytest.warns(av.AscvizWarning, match="Left out 2 incomplete"):
        assert av.parse_tiling("".join([*lines[-2:], log(T), *lines[:5]])) == T
    with pytest.raises(av.FileFormatError, match="lacks baseM, baseN, baseK"):
        av.parse_tiling("".join(lines[:5]))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("", "empty"),
        ("hello", "no tiling here"),
        ("logs/run.log", "read_tiling"),
        ("DumpTensor: desc=1, addr=0\n[1, 2]", "tensor dump"),
        ("[INFO] ASCENDCKERNEL(1,x): started", "without MatmulTiling"),
        (b"\x93NUMPY\1\0" + bytes(300), "NumPy .npy"),
        (T.to_bytes()[:120], "there are 30"),
        (np.float32(range(64)).tobytes(), "usedCoreNum would be 0"),
        (np.array(WORDS, ">i4").tobytes(), "usedCoreNum would be"),
        (bytes(2**20 + 4), "limit"),
        (" ".join(map(str, WORDS[:33])), "there are 33"),
        ("[" * 100_000, "nested too deeply"),
        (log(T).replace("= 1000", "= 1,000"), "M is '1,000'"),
        (T.to_dict() | {"baseM": 12.5}, "baseM is 12.5"),
        (T.to_dict() | {"stepKaa": 4}, "Did you mean stepKa"),
        (None, "not this NoneType"),
        ([[1], [2, 3]], "flat list"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_wrong_input_is_named(source, message):
    with pytest.raises(av.FileFormatError, match=message):
        av.parse_tiling(source)


def test_a_missing_file_and_a_misspelt_keyword(tmp_path):
    for path in (tmp_path / "absent.log", tmp_path, log(T), None):
        with pytest.raises(av.FileFormatError, match=r"no file|a folder|path is needed"):
            av.read_tiling(path)
    with pytest.raises(av.AscvizError, match="trans_b"):
        av.parse_tiling(WORDS, transB=True)


@pytest.mark.parametrize("form", ["log", "listing", "nested JSON", "words", "pairs", "blob"])
def test_damage_gives_a_tiling_or_our_error(form):
    clean = FORMS[form] if form == "blob" else FORMS[form].encode()
    draw, loaded = random.Random(form), 0
    for _ in range(100):
        data = bytearray(clean)
        for _ in range(draw.randint(1, 4)):
            at = draw.randrange(len(data))
            junk = draw.choice([draw.randbytes(4), b"-", b"0", b"9" * 12, b"\n", b"\0" * 4, b""])
            data[at : at + draw.choice([0, len(junk), 3])] = junk
        try:
            with warnings.catch_warnings(action="ignore", category=av.AscvizWarning):
                t = av.parse_tiling(data)
        except av.AscvizError:
            continue
        assert t.summary.startswith(t.verdict().capitalize())
        loaded += 1
    assert loaded > 5


@pytest.mark.parametrize(
    ("chip", "dtype", "out"),
    [(None, "int8", "int32"), ("X90", "float16", "float16"), (None, "float32", "float32")],
)
def test_what_was_assumed_gives_way_to_the_kernel_and_its_operands(chip, dtype, out):
    t = av.parse_tiling("M=128 N=64 K=512 singleCoreM=64 baseM=64 baseN=64 baseK=256")
    a, b = np.ones((128, 512), dtype), np.ones((512, 64), dtype)
    c = av.matmul(a, b, av.Kernel(chip, tiling=t))
    np.testing.assert_array_equal(c, np.full((128, 64), 512, out), strict=True)


def test_a_field_that_is_replaced_is_no_longer_assumed():
    t = replace(av.parse_tiling("M=16 N=16 K=16 baseM=16 baseN=16 baseK=16"), out_dtype="half")
    assert "dtype" in t.assumed
    assert "out_dtype" not in t.assumed
    ones = np.ones((16, 16), np.float16)
    assert av.matmul(ones, ones, t).dtype == np.float16


SMALL = "M=256 N=256 K=512 baseM=64 baseN=64"


@pytest.mark.parametrize(
    ("text", "name", "value"),
    [
        ("baseK = 64 * 4", "base_k", 256),
        ("baseK = (32 + 32) << 1;", "base_k", 128),
        ("t.set_baseK(64 * 2);", "base_k", 128),
        ("baseK: 0x40 (fixed)", "base_k", 64),
        ("// baseK = 32\nbaseK = 64 # not 128", "base_k", 64),
        ("baseK=64 isBias=true", "is_bias", 1),
        ("baseK=64, 'isBias': True", "is_bias", 1),
        ("baseK=64\uff0cdbL0C\uff1a2", "db_l0c", 2),
        ("baseK=64 dbL0C 2", "db_l0c", 2),
        ("baseK=64 dtype=float32", "dtype", av.get_format("float32")),
        ("baseK=64 dtype = matmul_tiling::DataType::DT_INT8;", "dtype", av.get_format("int8")),
        ("baseK=64\n# chip: 950PR", "chip", av.get_chip("950PR")),
        ("baseK=64 transB=true", "trans_b", True),
    ],
)
def test_a_named_field_is_read(text, name, value):
    t = av.parse_tiling(f"{SMALL} {text}")
    assert getattr(t, name) == value
    assert name not in t.assumed


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("baseK = BASE_K", "baseK"),
        ("baseK = 64 * scale", "baseK"),
        ("baseK = 64 x 4", "baseK"),
        ("baseK = 1 024", "baseK"),
        ("baseK = 4 K", "baseK"),
        ("baseK = 100 / 3", "baseK"),
        ("baseK = big ? 128 : 64", "baseK"),
        ("baseK=64 isBias=hasBias", "isBias"),
        ("baseK=64 isBias=", "isBias"),
        ("baseK=64 t.set_isBias(hasBias);", "isBias"),
        ("baseK=64 dbL0C=true", "dbL0C"),
        ("baseK=64, and dbL0C is 2", "dbL0C"),
        ("baseK=64 stepM, stepN = 1, 2", "stepM"),
        ("baseK=64 dtype=T", "dtype"),
    ],
)
def test_a_named_field_that_cannot_be_read_is_refused(text, named):
    with pytest.raises(av.AscvizError, match=named):
        av.parse_tiling(f"{SMALL} {text}")


def test_what_stands_beside_a_log_or_json_counts():
    t = av.parse_tiling(f"chip: 950PR\n{log(T)}dbL0C = 2\n[INFO] GE(7,run): dtype=int8\n")
    assert (t.chip, t.db_l0c, t.dtype) == (av.get_chip("950PR"), 2, T.dtype)
    nested = json.dumps({"about": {"dtype": "bf16"}, "tiling": T.to_dict()})
    assert av.parse_tiling(nested).dtype.name == "bfloat16"
    unclear = f"dtype=half\ndtype=bf16\n{log(T)}"
    with pytest.raises(av.FileFormatError, match="bf16 and half"):
        av.parse_tiling(unclear)
    assert av.parse_tiling(unclear, dtype="half") == T


@pytest.mark.parametrize(
    ("blocks", "given", "verdict", "deciding"),
    [
        ("baseM=256 baseN=256 baseK=32", {"dtype": "half"}, "inconclusive", ["chip"]),
        ("baseM=256 baseN=256 baseK=32", {"chip": "910B"}, "illegal", []),
        ("baseM=128 baseN=256 baseK=128", {"chip": "910B"}, "inconclusive", ["dtype"]),
        ("baseM=128 baseN=256 baseK=256", {"chip": "910B"}, "inconclusive", ["dtype"]),
        ("baseM=256 baseN=256 baseK=256", {}, "inconclusive", ["chip", "dtype"]),
        ("baseM=128 baseN=256 baseK=128", {"chip": "910B", "dtype": "half"}, "legal", []),
        ("baseM=32 baseN=32 baseK=64", {}, "legal", []),
        ("baseM=24 baseN=32 baseK=64", {}, "illegal", []),
    ],
)
def test_an_assumption_that_decides_makes_it_inconclusive(blocks, given, verdict, deciding):
    t = av.parse_tiling(f"M=512 N=512 K=512 {blocks}", **given)
    assert t.verdict() == verdict
    assert [name for name in ("chip", "dtype") if f"{name}=..." in t.summary] == deciding


@pytest.mark.parametrize(
    "t", [OTHER, av.plan(300, 500, 700, "950PR", "e4m3", "bf16", trans_b=True)], ids=repr
)
def test_host_code_gives_the_tiling_back(t):
    back = av.parse_tiling(t.to_cpp())
    assert (back, back.assumed) == (t, ())
