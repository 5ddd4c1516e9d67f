import pytest

import ascviz as av
from ascviz.hardware.support import BIAS_COPY, L0C_DTYPE

KIRINS = ("KirinX90", "Kirin9030")
TYPES = {"half", "bfloat16_t", "float", "int16_t", "int32_t", "uint32_t", "s64"}
# The vendor's table: for each group of APIs, the types besides bfloat16_t that it rules out.
TABLE = {
    "ToBfloat16 ToFloat SetHF32Mode SetHF32TransMode": TYPES,
    "GatherMask Duplicate Brcb Gather Copy DataCopy": set(),
    "Cast": {"s64"},
    "Sort32 MrgSort LoadData Fixpipe": {"float"},
    "InitConstValue": {"float", "int32_t", "uint32_t"},
}


def broken(report):
    return {finding.use for finding in report.breaks}


@pytest.mark.parametrize("chip", KIRINS)
@pytest.mark.parametrize(
    ("api", "lacks"),
    [
        *((api, lacks) for apis, lacks in TABLE.items() for api in apis.split()),
        ("Mmad", TYPES - {"half", "int32_t"}),
        (BIAS_COPY, TYPES - {"half"}),
    ],
)
def test_the_whole_table(api, lacks, chip):
    reports = {dtype: av.check_port([(api, dtype)], chip) for dtype in TYPES}
    assert {dtype for dtype, report in reports.items() if not report} == lacks | {"bfloat16_t"}
    assert all(finding.instead for report in reports.values() for finding in report.breaks)


def test_cautions_do_not_fail_a_port():
    report = av.check_port([("bias", "half"), ("Cast", "half"), ("Mmad", "int8")])
    assert report.ok
    assert [(f.api, f.chips) for f in report.findings if f.status == "caution"] == [
        (BIAS_COPY, KIRINS),
        ("Cast", KIRINS),
        ("Mmad", ("Kirin9030",)),
    ]
    assert "another layout" in report.summary


def test_an_unlisted_api_is_not_passed_and_bfloat16_breaks_everywhere():
    report = av.check_port([("Mmadd", "float"), ("Add", "bf16")])
    assert [(f.api, f.status) for f in report.findings] == [("Add", "breaks"), ("Mmadd", "unknown")]
    assert not av.check_port([("Mmadd", "float")]).ok


@pytest.mark.parametrize(
    "uses",
    [
        ("Mmad", "float"),
        {"Mmad": "DT_FLOAT", "Copy": "half"},
        "\ufeffAscendC::Mmad<float, half>\r\n\r\nDataCopy, half\r\n",
        ["mmad fp32", "Mmad float"],
    ],
)
def test_the_ways_to_list_uses(uses):
    assert [finding.use for finding in av.check_port(uses).breaks] == ["Mmad (float32)"]


def test_the_manuals_l0c_example():
    assert [L0C_DTYPE[arch].name for arch in (2201, 3003, 3113)] == ["float32", *["float16"] * 2]
    for chip in ("910B", *KIRINS):
        tiling = av.plan(128, 128, 256, chip, cores=1)
        l0c_dtype = L0C_DTYPE[tiling.chip.arch.npu_arch]
        size = tiling.db_l0c * l0c_dtype.nbytes(tiling.base_m * tiling.base_n)
        assert size == tiling.occupancy()["L0C"].used


def test_a_half_kernel_needs_only_its_l0c_type_changed():
    report = av.check_port(av.Kernel(out_dtype="half"))
    assert (broken(report), report.method) == ({"L0C type (float32)"}, 2)
    assert "float16 for 3003, 3113" in report.advice


def test_a_bfloat16_kernel_with_bias_and_split_k():
    report = av.check_port(av.Kernel(split_k=4), dtype="bf16", bias=True)
    assert report.method == 1
    assert broken(report) == {
        *(f"{api} (bfloat16)" for api in ("Mmad", "LoadData", "DataCopy")),
        *(f"{api} (float32)" for api in ("L0C type", "Fixpipe", BIAS_COPY, "SetAtomicAdd")),
        "Cores",
    }


def test_hf32_and_outputs_that_one_chip_lacks():
    assert "SetHF32Mode" in broken(av.check_port(av.Kernel(hf32=True), dtype="float"))
    (finding,) = av.check_port(av.Kernel(out_dtype="int8"), dtype="int8").breaks
    assert (finding.use, finding.chips) == ("Fixpipe (int8)", ("Kirin9030",))


def test_a_tiling_is_checked_against_each_chips_buffers():
    tiling = av.plan(4096, 4096, 4096, base_m=128, base_n=256, base_k=64)
    (finding,) = (f for f in av.check_port(tiling).breaks if f.api == "Tiling")
    assert finding.chips == ("Kirin9030",)
    assert "L0B overflows" in finding.reason


def test_a_kirin_tiling_ports_to_kirin():
    report = av.check_port(av.plan(512, 512, 512, "Kirin9030", bias=True))
    assert (report.ok, report.method) == (True, None)


@pytest.mark.parametrize(
    ("arguments", "keywords", "message"),
    [
        (([],), {}, "pairs"),
        ((7,), {}, "pairs"),
        (([(3, "half")],), {}, "pair"),
        ((["Mmad"],), {}, "depends on the type"),
        ((["Mmad flaot"],), {}, "flaot"),
        ((["ToFloat"], "910B"), {}, "Kirin chip"),
        ((["ToFloat"],), {"dtype": "half"}, "describe a Kernel"),
        ((av.plan(64, 64, 64),), {"dtype": "bf16"}, "disagrees"),
    ],
)
def test_bad_input(arguments, keywords, message):
    with pytest.raises(av.AscvizError, match=message):
        av.check_port(*arguments, **keywords)


def test_a_pasted_call_an_endless_list_and_stream_k():
    pasted = av.check_port("AscendC::Mmad<float, half, half>(c, a, b, params);")
    assert broken(pasted) == {"Mmad (float32)"}
    with pytest.raises(av.AscvizError, match="1 to 10,000 pairs"):
        av.check_port(iter(lambda: ("Mmad", "half"), None))
    assert "Cores" in broken(av.check_port(av.Kernel("950", schedule="stream_k")))


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("SetHF32Mode(true);", {"SetHF32Mode": "breaks"}),
        ("mm.SetHF32(true, 1);", {"SetHF32": "breaks"}),
        ("DataCopy(dst, src, 32)", {"DataCopy": "unknown"}),
        ("Fixpipe<float, float, CFG_ROW_MAJOR>(...)", {"Fixpipe (float32)": "breaks"}),
        ("Mmad<DstT, half>(c, a, b, p);", {"Mmad": "unknown", "Mmad (float16)": "works"}),
        ("Mmad (float32)\nDataCopy(x, y)", {"Mmad (float32)": "breaks", "DataCopy": "unknown"}),
        (
            """
            using Acc = float;  // Not SetHF32Mode(true);
            __aicore__ inline void Compute(int32_t n)
            {
                AscendC::LocalTensor<half> a = queue.DeQue<half>();
                LocalTensor<Acc> c = out.AllocTensor<Acc>();
                if (n > 0) { DataCopy(a[16], gm, n); }
                AscendC::Mmad(c,
                              a, a, params);
            }
            """,
            {"DataCopy (float16)": "works", "Mmad (float32)": "breaks", "Mmad (float16)": "works"},
        ),
        ("GlobalTensor<bfloat16_t> x; q.FreeTensor(y);", {"GlobalTensor (bfloat16)": "breaks"}),
    ],
)
def test_pasted_code(code, expected):
    report = av.check_port(code)
    assert {finding.use: finding.status for finding in report.findings} == expected
    assert set(av.check_port("\n".join(report.uses)).findings) == set(report.findings)
