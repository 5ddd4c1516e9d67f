import json

import numpy as np
import pytest

import ascviz as av


@pytest.fixture
def undrawn(monkeypatch):
    """Saves without rendering, which takes most of the time."""
    monkeypatch.setattr("ascviz.saving.capturing.panels_png", lambda picture: b"")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "finding.npz"


@pytest.fixture
def reopened(path, undrawn):
    def save_and_load(result, **options):
        return av.load(result.save(path, overwrite=True), **options)

    return save_and_load


@pytest.fixture
def edited(path, undrawn):
    """Saves a result, and lets a function change the header and the members."""

    def save_and_edit(result, change, write=np.savez):
        with np.load(result.save(path, overwrite=True)) as file:
            members = dict(file)
        header = json.loads(members["ascviz-finding"].tobytes())
        change(header, members)
        members["ascviz-finding"] = np.frombuffer(json.dumps(header).encode(), np.uint8)
        write(path, **members)
        return path

    return save_and_edit
