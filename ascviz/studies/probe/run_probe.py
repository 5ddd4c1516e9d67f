"""Multiply ascviz's probe inputs on a device. It needs NumPy, torch and, on an NPU, torch_npu.

Run `python run_probe.py probe-float16.npz`, then give the file that it writes to av.read_probe.
To probe a kernel of your own, change `multiply`.
"""

import argparse
import importlib.util
import json
from pathlib import Path

import numpy as np
import torch


def multiply(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    if a.element_size() > 1:
        return torch.matmul(a, b)
    if a.dtype == torch.float8_e5m2:
        raise SystemExit(
            "torch._scaled_mm does not multiply E5M2 by E5M2. Probe float8_e4m3fn, or change "
            "`multiply` in run_probe.py to call a kernel that does."
        )
    one = torch.ones(1, device=a.device)  # torch_npu refuses a scale with no axes.
    return torch._scaled_mm(a, b.t().contiguous().t(), one, one, out_dtype=torch.float32)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("inputs", type=Path, help="a file from av.write_probe")
    parser.add_argument("--device", default="npu", help="npu (default), npu:1, cuda or cpu")
    parser.add_argument("--output", type=Path, help="default: <inputs>-<device>.npz")
    args = parser.parse_args()
    kind = args.device.partition(":")[0]
    output = args.output or args.inputs.with_name(f"{args.inputs.stem}-{kind}.npz")
    if output.exists():
        parser.error(f"{output} exists. Move it, or name another with --output.")
    if not args.inputs.is_file():
        parser.error(f"There is no file {args.inputs}.")

    arrays = dict(np.load(args.inputs))
    about = json.loads(arrays["about"].tobytes())
    hf32 = about["dtype"] == "hf32"
    dtype = torch.float32 if hf32 else getattr(torch, about["dtype"], None)
    if dtype is None:
        parser.error(f"This torch has no {about['dtype']}. Use av.probe with a function.")
    if kind == "npu":
        if not importlib.util.find_spec("torch_npu"):
            parser.error("torch_npu is not installed. Install it, or choose another --device.")
        importlib.import_module("torch_npu").npu.matmul.allow_hf32 = hf32

    # The file holds float32 values that the input type holds too, so converting loses nothing.
    a, b = (torch.from_numpy(arrays[name]).to(dtype) for name in "ab")
    c = torch.stack(
        [multiply(a[i].to(args.device), b[i].to(args.device)).cpu() for i in range(len(a))]
    )
    about["out_dtype"] = str(c.dtype)
    arrays.update(c=c.float().numpy(), about=np.frombuffer(json.dumps(about).encode(), np.uint8))
    with output.open("wb") as file:
        np.savez_compressed(file, **arrays)
    print(f"Wrote {output}")


if __name__ == "__main__":
    main()
