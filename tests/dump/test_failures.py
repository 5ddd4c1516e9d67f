"""What a log says went wrong, on the device, on the host and in CPU debug mode."""

import textwrap

import pytest

import ascviz as av

CAUSE = "The cube read a buffer that the vector unit was still writing."
CORE = (
    "The error from device(1), serial number is 9, there is an error of aicore, core id is 17, "
    "error code = 0x4000, dump info: pc start: 0x1200, current: 0x1240, vec error info: 0x1, "
)
PLACE = "[FUNC:Tell][FILE:faults.cc][LINE:7]"
ONE_LINE = f"{CORE}errorStr: {CAUSE}{PLACE}"


def findings(text):
    return {finding.kind: finding.message for finding in av.parse_dump(text).findings}


@pytest.mark.parametrize("prefix", ["", "(Worker pid=5) ", "[rank3]: "])
@pytest.mark.parametrize(
    "text",
    [
        ONE_LINE,
        f"{CORE}errorStr: {CAUSE}\nloss 0.5",
        f"EZ9999: {CORE}{PLACE}\n  TraceBack:\n  The extend info: errcode:(1) errorStr: {CAUSE}",
    ],
)
def test_the_cause_is_quoted_wherever_it_stands(prefix, text):
    said = findings(textwrap.indent(text, prefix))["fault"]
    assert f'on physical core 17: "{CAUSE}"' in said
    assert "look for errorStr" not in said


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("prefix", ["", "(Worker pid=5)   "])
def test_a_wrapped_message_reads_the_same(prefix, newline):
    line = prefix + ONE_LINE
    for width in range(60, 240):
        cut = [line[at : at + width] for at in range(0, len(line), width)]
        for lines in (cut, textwrap.wrap(line, width, break_long_words=False)):
            [fault] = av.parse_dump(newline.join([*lines, "done", ""])).faults
            assert (fault.core, fault.code) == (17, 0x4000), lines
            # Where all lines are equally long, nothing shows whether a break replaced a blank.
            assert fault.text.replace(" ", "") == CAUSE.replace(" ", "")
            assert fault.text == CAUSE or lines is not cut


@pytest.mark.parametrize(
    ("text", "operator"),
    [
        (
            "EZ9999[PID: 4] 2026-01-02-03:04:05.006 (EZ9999):  Blend do tiling failed, ret is 3.",
            "Blend",
        ),
        ("call aclnnBlend failed, detail:EZ9999: Inner Error!\n   Tiling failed\n", "aclnnBlend"),
        ("[ERROR] OP(7,python):2026-01-02 [a.cc:3] Blend do tiling failed, ret is -1.", "Blend"),
        ("E89999: Inner Error!\nE89999: Failed to execute tiling function.", ""),
    ],
)
def test_a_tiling_failure_is_no_kernel_fault(text, operator):
    dump = av.parse_dump(text)
    assert [(fault.kind, fault.operator) for fault in dump.faults] == [("tiling", operator)]
    assert "Tiling failed on the host" in dump.summary
    assert "kernel fault" not in dump.summary
    assert "not launched" in findings(text)["no-records"]


def test_the_generic_tag_blames_a_kernel_only_if_one_ran():
    said = findings("EZ9999: Inner Error!\nEZ9999: [PID: 3] Blend has no binary for int4.\n")[
        "fault"
    ]
    assert 'internal error (EZ9999): "Blend has no binary for int4."' in said
    ran = "EZ9999: Inner Error!\nKernel task happen error, retCode=0x26, [aicore exception].\n"
    assert "kernel fault" in findings(ran)["fault"]


ABORT = (
    "[ERROR][AIV_2][pid 9] error happened! ====\nSIGABRT Signal (Abort Signal) catched, trace:\n"
)


@pytest.mark.parametrize(
    ("text", "quoted"),
    [
        (f"[ERROR][Block_2][AIV_2][/a/copy.h:12][Copy][9] len is 0\n{ABORT}", "len is 0"),
        ("[ERROR][CORE_0][/a/copy.h:12][Copy][9] len is 0\n", "len is 0"),
        (f"add: /a/add.cpp:3: void f(): Assertion `n > 0' failed.\n{ABORT}", "Assertion `n > 0'"),
        (ABORT, "SIGABRT"),
    ],
)
def test_a_failed_check_of_cpu_debug_mode_is_quoted(text, quoted):
    assert quoted in findings(text)["assert"]


def test_other_programs_errors_and_talk_of_tiling_are_no_failures():
    text = "[ERROR][loader.py:12] no cache\nif tiling failed we retry\n[AIV Block 0/8] hello\n"
    assert set(findings(text)) == {"no-records"}


@pytest.mark.parametrize(
    ("case", "kind", "quoted"),
    [
        ("host-tiling-error", "fault", "on the host for MyProjection, so no kernel ran"),
        ("errorstr-lost", "fault", '"Two pipes both touch L0C at one address."'),
        ("cpu-debug-assert", "assert", "GetStepKb() is 0"),
    ],
)
def test_cases_after_real_logs(corpus, case, kind, quoted):
    assert quoted in findings((corpus.parent / "cases" / case / "run.log").read_text())[kind]
