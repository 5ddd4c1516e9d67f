"""Writing safely, and files that are damaged, hostile or from a later release."""

import gzip
import zipfile

import numpy as np
import pytest

import ascviz as av
from ascviz.files import content_of, uploaded
from ascviz.saving import SavedResult
from tests.saving.cases import EXACT, A, B, C, own_schedule

pytestmark = pytest.mark.usefixtures("undrawn")


def call(header):
    return header["calls"][0]


def given(**arguments):
    return lambda header, _: call(header)["arguments"].update(arguments)


def test_a_file_is_replaced_only_when_asked(path):
    result = av.compare(C, EXACT)
    for write in (result.save, result.to_html):
        path.write_text("mine")
        path.chmod(0o600)
        with pytest.raises(av.AscvizError, match=r"exists.*overwrite=True"):
            write(path)
        assert path.read_text() == "mine"
        write(path, overwrite=True)
        assert path.stat().st_size > 1000
        assert path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("error", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_a_failed_save_loses_and_leaves_nothing(path, monkeypatch, error):
    def fail(*_, **__):
        raise error

    path.write_text("mine")
    monkeypatch.setattr(np.lib.format, "write_array", fail)
    for target in (path, path.with_name("new.npz")):
        with pytest.raises((av.AscvizError, KeyboardInterrupt)):
            av.compare(C, EXACT).save(target, overwrite=True)
    assert [(x, x.read_text()) for x in path.parent.iterdir()] == [(path, "mine")]


def test_a_bad_path_is_named(path):
    for bad, why in ((path.parent, "folder"), (path / "x.npz", "no folder"), (3, "path is needed")):
        with pytest.raises(av.AscvizError, match=why):
            av.plan(16, 16, 16).save(bad, overwrite=True)


def test_the_door_knows_a_finding_under_any_name(path, edited):
    edited(av.compare(C, EXACT), lambda *_: None, np.savez_compressed)
    upload = uploaded(gzip.compress(path.read_bytes()), "attachment (1)")
    assert content_of(upload) == "finding"
    assert av.load(upload)
    with pytest.raises(av.FileFormatError, match=r"a saved finding.*av\.load"):
        av.read_dump(path)
    np.savez(path, a=A)
    with pytest.raises(av.FileFormatError, match=r"not a saved finding.*av\.load_tensor"):
        av.load(path)


def test_a_later_version_is_named(edited):
    path = edited(av.plan(16, 16, 16), lambda header, _: header.update(version=2, ascviz="3.1"))
    with pytest.raises(av.FileFormatError, match=r"version 2.*Upgrade to ascviz 3\.1"):
        av.load(path)


def test_keys_that_a_later_release_adds_are_ignored(edited):
    def add(header, _):
        header["new"] = header["value"]["new"] = 1

    assert av.load(edited(av.plan(16, 16, 16), add)) == av.plan(16, 16, 16)


def test_any_cut_or_flipped_byte_is_refused_or_harmless(path, rng):
    result = av.compare(C, EXACT)
    data = result.save(path).read_bytes()
    for place in rng.integers(len(data), size=60):
        with pytest.raises(av.FileFormatError):
            av.load(uploaded(data[:place]))
        flipped = bytearray(data)
        flipped[place] ^= 0x10
        try:
            loaded = av.load(uploaded(flipped))
        except av.FileFormatError:
            continue
        np.testing.assert_array_equal(loaded.as_saved.inputs["actual"], C)
        assert loaded.summary == result.summary


@pytest.mark.parametrize(
    ("change", "why"),
    [
        (lambda header, _: call(header).update(name="write_probe"), "names 'write_probe'"),
        (lambda header, _: call(header).update(name="ops.np.load"), "does not open"),
        (lambda header, _: header["calls"].append(call(header) | {"name": ".save"}), "'.save'"),
        (lambda header, _: header["calls"].extend([call(header)] * 99), "over 64 calls"),
        (lambda header, _: header["picture"].update(tone='"><b>'), "damaged"),
        (lambda header, _: header.update(summary=[1]), "damaged"),
        (given(actual={"type": "Popen"}), "names 'Popen'"),
        (given(folder="."), "damaged"),
        (given(actual={"type": "range", "start": 0, "stop": 2**31, "step": 1}), "range"),
        (lambda header, _: call(header)["arguments"]["actual"].update(shape=[2**31] * 2), "much"),
        (lambda _, members: members.update(actual=np.array([print], object)), "pickled"),
    ],
)
def test_a_hostile_file_is_refused(edited, change, why):
    with pytest.raises(av.FileFormatError, match=why):
        av.load(edited(av.compare(C, EXACT), change))


def test_a_file_that_unpacks_to_too_much_is_refused(edited, path):
    def repeat_one_array(header, members):
        members["actual"] = np.zeros(2**18, np.float32)
        node = call(header)["arguments"]["actual"] | {"shape": [2**18]}
        call(header)["arguments"]["actual"] = [node] * 100

    with pytest.raises(av.FileFormatError, match="too much"):
        av.load(edited(av.compare(C, EXACT), repeat_one_array))
    padded = lambda _, members: members.update(pad=np.zeros(2**25, np.uint8))  # noqa: E731
    with pytest.raises(av.FileFormatError, match="too much"):
        av.load(edited(av.compare(C, EXACT), padded, np.savez_compressed))
    with zipfile.ZipFile(path, "w") as archive, archive.open("ascviz-finding.npy", "w") as member:
        np.save(member, np.frombuffer(b"[" * 100_000, np.uint8))
    with pytest.raises(av.FileFormatError, match="damaged"):
        av.load(path)


def outer_product(header, members):
    members["a"] = members["b"] = np.ones(40_000, np.float16)
    call(header)["arguments"]["a"]["shape"] = [40_000, 1]
    call(header)["arguments"]["b"]["shape"] = [1, 40_000]


def endless_k(header, _):
    schedule = call(header)["arguments"]["kernel"]
    run = {"type": "range", "start": 2**31 - 1, "stop": -1, "step": -1}
    schedule["k"], schedule["blocks"][0]["sum"] = (
        2**31,
        {"type": "Partial", "runs": [run], "core": 0},
    )


@pytest.mark.parametrize(
    ("make", "change"),
    [
        (lambda: av.variance(A, B, runs=2), outer_product),
        (lambda: av.row_consistency(A[0], B, m=2), given(m=2**27)),
        (lambda: av.ops.softmax.batch_consistency(A, sizes=[1]), given(sizes=[2**20] * 1000)),
        (lambda: av.trace(A, B, own_schedule()), endless_k),
    ],
)
def test_a_small_file_cannot_start_a_long_job(edited, make, change):
    with pytest.warns(av.AscvizWarning, match="take long|too large"):
        assert isinstance(av.load(edited(make(), change)), SavedResult)


def test_the_reader_chooses_whether_to_compute(path, monkeypatch):
    av.variance(A, B, runs=2).save(path)
    assert isinstance(av.load(path, rerun=False), SavedResult)
    monkeypatch.setattr("ascviz.saving.workload.MAX_PRODUCTS", 1)
    with pytest.warns(av.AscvizWarning, match="rerun=True"):
        assert av.load(path).distinct == 1
    assert av.load(path, rerun=True).at_level(1).distinct == 1
