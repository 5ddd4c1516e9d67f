"""Writes small dumps in msprobe's layout. NumPy arrays are saved as .npy, with no torch."""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np

import ascviz as av


class Ranks(NamedTuple):
    """Stands for a process group."""

    members: list


class Writer:
    """One rank's folder. Use it in a `with`."""

    def __init__(self, root, step=0, rank=0, task="tensor"):
        self.folder = Path(root, f"step{step}", f"rank{rank}")
        (self.folder / "dump_tensor_data").mkdir(parents=True)
        self.task, self.data, self.parents, self.stacks = task, {}, {}, {}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.write()

    def write(self):
        index = {"task": self.task, "level": "mix", "framework": "pytorch", "data": self.data}
        for name, content in (("dump", index), ("construct", self.parents), ("stack", self.stacks)):
            (self.folder / f"{name}.json").write_text(json.dumps(content, indent=1))

    def call(self, name, output, /, *args, line="y = f(x)", **kwargs):
        """Record a function, such as "Torch.matmul"."""
        number = sum(key.startswith(f"{name}.") for key in self.data)
        return self._record(f"{name}.{number}.forward", output, args, kwargs, line)

    def module(self, name, output, /, *args, parent=None, **parameters):
        """Record a module, such as "head.Linear"."""
        key = self._record(f"Module.{name}.forward.0", output, args, {}, f"self.{name}(x)")
        self.data[key]["parameters"] = self._described(parameters, f"{key}.parameters")
        self.parents[key] = parent and f"Module.{parent}.forward.0"
        return key

    def backward(self, key, grad, *results):
        """Record the gradient of the call with this key."""
        key = key.replace(".forward", ".backward")
        self.data[key] = self._described({"input": [grad], "output": results}, key)

    def _record(self, key, output, args, kwargs, line):
        outputs = output if type(output) in (tuple, list) else [output]
        self.data[key] = {
            "input_args": self._described(args, f"{key}.input"),
            "input_kwargs": self._described(kwargs, f"{key}.kwargs"),
            "output": self._described(outputs, f"{key}.output"),
        }
        frames = [
            "File /env/site-packages/torch/nn/modules/linear.py, line 9, in forward, \n F.linear(",
            f"File /work/model.py, line {len(self.data)}, in forward, \n {line}",
        ]
        self.stacks[str(len(self.stacks))] = [[key], frames]
        return key

    def _described(self, value, name):
        if isinstance(value, Ranks):
            return {"type": "torch.ProcessGroup", "group_ranks": value.members}
        if isinstance(value, dict):
            return {key: self._described(x, f"{name}.{key}") for key, x in value.items()}
        if isinstance(value, tuple | list):
            return [self._described(x, f"{name}.{n}") for n, x in enumerate(value)]
        if isinstance(value, int | float | str):
            return {"type": type(value).__name__, "value": value}
        return self._tensor(value, name) if hasattr(value, "shape") else None

    def _tensor(self, tensor, name):
        values = av.to_float64(tensor)
        dtype = "torch." + str(tensor.dtype).removeprefix("torch.")
        entry = {"type": "torch.Tensor", "dtype": dtype, "shape": list(tensor.shape)}
        if not values.size:
            return entry
        with np.errstate(all="ignore"):
            found = values.max(), values.min(), values.mean(), np.linalg.norm(values)
        entry |= dict(zip(("Max", "Min", "Mean", "Norm"), map(float, found), strict=True))
        if self.task != "tensor":
            return entry
        path = self.folder / "dump_tensor_data" / name
        if isinstance(tensor, np.ndarray | np.generic):
            np.save(f"{path}.npy", tensor)
            return entry | {"data_name": f"{name}.npy"}
        import torch

        torch.save(tensor.clone(), f"{path}.pt")
        return entry | {"data_name": f"{name}.pt"}


def normal(rng, *shape, dtype=np.float16):
    return rng.normal(size=shape).astype(dtype)


def linear_layer(rng, kept=80):
    """An input, a weight and the output of a kernel that sums this many of the 80 terms."""
    x, weight = normal(rng, 24, 80), normal(rng, 40, 80)
    return x, weight, np.float16(np.float32(x[:, :kept]) @ np.float32(weight[:, :kept]).T)


def rms_norm(x, gain, eps, length=None):
    wide = np.float64(x)
    mean = (wide**2).sum(-1, keepdims=True) / (length or x.shape[-1])
    return (wide / np.sqrt(mean + eps) * gain).astype(x.dtype)


def two_steps(root, faulty=True):
    """Steps 2 and 10 of two ranks, with three linears each. Three of the twelve lose a K tail."""
    rng, faults = np.random.default_rng(0), [(2, 1, 1), (2, 0, 2), (10, 0, 0)] if faulty else []
    for step in (2, 10):
        for rank in range(2):
            with Writer(root, step, rank) as dump:
                for position in range(3):
                    x, weight, y = linear_layer(rng, 64 if (step, rank, position) in faults else 80)
                    dump.call("Functional.linear", y, x, weight)
    return Path(root)
