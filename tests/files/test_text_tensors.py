import io
import sys
import warnings

import numpy as np
import pytest

import ascviz as av
from ascviz.errors import RoundedTextWarning

pytestmark = pytest.mark.filterwarnings("error")

NORMAL = np.random.default_rng(5).normal(size=(6, 9))
SMALL = [[1.5, -2], [0.25, 8]]


def savetxt(values, **options):
    file = io.StringIO()
    np.savetxt(file, values, **options)
    return file.getvalue()


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "int8"])
@pytest.mark.parametrize(
    "options", [{}, {"fmt": "%.9g", "delimiter": ",", "header": "made by gen_data.py"}], ids=str
)
def test_savetxt_gives_the_bits_back(dtype, options):
    values = av.cast(NORMAL * 9, dtype)
    text = savetxt(av.to_float64(values), **options)
    np.testing.assert_array_equal(av.parse_tensor(text, "x.txt", dtype), values, strict=True)
    assert np.allclose(av.parse_tensor(text), av.to_float64(values), rtol=1e-8, atol=0)


@pytest.mark.parametrize(
    "text",
    [
        "1.5,-2\r\n0.25,8\r\n",
        "1.5\t-2\n\n0.25\t8".encode("utf-16"),
        "\ufeffa;b\n1,5;-2\n0,25;8\n",
        '"1.5","-2",\n"0.25","8",\n',
        "Results\nleft, right\n1.5, -2\n0.25, 8\n",
        ",0,1\n0,1.5,-2.0\n1,0.25,8.0\n",
        "0,1\n1.5,-2.0\n0.25,8.0\n",
        "```\n1.5,-2\n0.25,8\n```",
        "[[1.5, -2], [0.25, 8]]",
        "[INFO] step [3] of 9\nout = [[ 1.5  -2.  ]\r\n [ 0.25  8.  ]]\r\n[INFO] done",
        "torch.Size([2, 2])\ntensor([[ 1.5000, -2.0000],\n        [ 0.2500,  8.0000]], "
        "device='npu:0',\n       dtype=torch.bfloat16, grad_fn=<MmBackward0>)",
    ],
)
def test_tables_and_printouts_as_people_have_them(text):
    assert av.parse_tensor(text).tolist() == SMALL


@pytest.mark.parametrize("dtype", ["float16", "int32", "bool"])
def test_numpys_repr_gives_the_bits_back(dtype):
    values = (NORMAL * 50).astype(dtype).reshape(2, 3, 9)
    np.testing.assert_array_equal(av.parse_tensor(repr(values), "", dtype), values, strict=True)


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize("scale", [1e-3, 1, 300])
def test_text_gives_the_bits_or_a_warning(dtype, scale):
    torch = pytest.importorskip("torch")
    values = (NORMAL * scale).astype(dtype)
    texts = [savetxt(values, fmt=f"%.{n}{kind}") for n in range(2, 10) for kind in "feg"]
    texts += [str(values), repr(values), repr(torch.from_numpy(values))]
    texts.append("\n".join(",".join(map(str, row)) for row in values))
    silent = 0
    for text in texts:
        with warnings.catch_warnings(record=True, action="always") as caught:
            found = av.parse_tensor(text, "", dtype)
        assert caught or np.array_equal(found, values), text
        silent += not caught
    assert silent >= 4
    assert not caught


def test_rounded_numbers_can_be_taken_as_written():
    text = "tensor([0.1235, 2.7183])"
    with pytest.warns(RoundedTextWarning, match="too few digits"):
        assert av.parse_tensor(text).dtype == np.float32
    assert av.parse_tensor(text, dtype="float64").tolist() == [0.1235, 2.7183]


def test_labels_that_may_be_values_need_the_shape():
    text = "0,1,2\n7,8,9\n4,5,6\n"
    with pytest.raises(av.FileFormatError, match="labels or values"):
        av.parse_tensor(text)
    assert av.parse_tensor(text, shape=(2, 3)).tolist() == [[7, 8, 9], [4, 5, 6]]
    assert av.parse_tensor(text, shape=(3, 3))[0].tolist() == [0, 1, 2]


def test_several_printouts_need_a_key():
    text = "a: [1 2]\nb: [3 4]\n"
    with pytest.raises(av.FileFormatError, match="'0', '1'"):
        av.parse_tensor(text)
    assert av.parse_tensor(text, key="1").tolist() == [3, 4]


@pytest.mark.parametrize(
    ("text", "dtype", "message"),
    [
        (np.array2string(NORMAL, threshold=9), None, r"with \.\.\. in place"),
        (np.array2string(NORMAL, threshold=sys.maxsize)[:-30], None, "cut off"),
        ("tensor([[1., 2.],\n[rank0]:   [3., 4.]])", None, "prefix"),
        (" [3 4]\n [5 6]]", None, "cut off"),
        ("[[1, 2], [3]]", None, "different lengths"),
        ("1 2 3\n4 5\n", None, "2 values on line 2"),
        ("1,2\n3,\n5,6\n", None, "Line 2 .* empty cell"),
        ("hello", "int8", "no table"),
        ("1 024,5\n3,4\n", None, "Line 1 .* '1 024'"),
        ("1,x\n3,4\n", None, "Line 1 .* 'x'"),
        ("1,234;5,678\n2,000;3,000", None, "decimals or thousands"),
        (savetxt(NORMAL), "float16", "no float16 value"),
        ("1 2 300", "int8", "300, which is no int8"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_cannot_be_read_rightly_is_refused(text, dtype, message):
    with pytest.raises(av.FileFormatError, match=message):
        av.parse_tensor(text, "", dtype)
