"""The one place that takes files."""

import numpy as np
from playwright.sync_api import expect

from ascviz.dump import Dump, Record, dump_text, write_dump
from ascviz.widgets.dump_examples import example_dump, example_golden, example_tiling

LOG = "DumpTensor: desc=9, data_type=float16, position=UB, dump_size=4\n[{}, nan, -inf, ...]\n"
PASTE = """(box, [text, times]) => {
    const clipboardData = new DataTransfer();
    clipboardData.setData("text/plain", text.repeat(times));
    box.dispatchEvent(new ClipboardEvent("paste", {clipboardData, cancelable: true}));
}"""
DROP = """(target, files) => {
    const dataTransfer = new DataTransfer();
    for (const [name, bytes] of files) {
        dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
    }
    target.dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true, cancelable: true}));
}"""


def listed(out):
    """What the view took each file for."""
    return out.locator(".ascviz-file").evaluate_all(
        "rows => rows.map(row => [row.querySelector('select').value, row.querySelector('b').title])"
    )


def tiling_text(t):
    names = "m", "n", "ka", "kb", "single_core_m", "single_core_n", "base_m", "base_n", "base_k"
    return "\n".join(f"{name} = {getattr(t, name)}" for name in names)


def test_reload_reads_the_file_again(notebook, tmp_path):
    (tmp_path / "运行.log").write_text(LOG.format("1.500000"))
    out = notebook.show("av.explore('运行.log')")
    expect(notebook.banner.locator(".ascviz-finding", has_text="cut off")).to_be_visible()
    assert "0x3e00" in notebook.hover(out, "folded", 0.25, 0.25)
    (tmp_path / "运行.log").write_text(LOG.format("2.000000"))
    out.get_by_role("button", name="Reload").click()
    assert "0x4000" in notebook.hover(out, "folded", 0.25, 0.25)


def test_your_log_is_stitched_with_your_tiling_and_nothing_lingers(notebook, tmp_path):
    write_dump(example_dump("repeated tile"), tmp_path / "run.log", "text")
    write_dump(example_dump(), tmp_path / "second.bin", "legacy")
    np.save(tmp_path / "golden.npy", example_golden())
    out = notebook.show("x = av.explore(tab='dump'); x")
    notebook.type("Files", "run.log")
    notebook.control("Stitch tiles").check()
    expect(notebook.banner).to_contain_text("Add a file for “Tiling”")
    notebook.control("Files").evaluate(PASTE, [tiling_text(example_tiling()), 1])
    notebook.type("Files", "golden.npy")
    notebook.type("Records a tile", "1")
    expect(notebook.banner).to_contain_text("Fails")

    notebook.type("Files", "second.bin")
    expect(notebook.banner).to_contain_text("Passes")
    expect(notebook.control("Records a tile")).to_have_value("")
    assert listed(out) == [
        ["Tiling", "pasted text"],
        ["Golden", "golden.npy"],
        ["Dump", "second.bin"],
    ]
    out.get_by_title("Remove golden.npy").click()
    expect(notebook.banner).to_contain_text("Stitched: 184 x 184")


def test_a_lone_tiles_place_is_asked_for(notebook):
    out = notebook.show(
        "av.explore(example_dump('repeated tile'), record=11, golden=example_golden())"
    )
    expect(notebook.banner).to_contain_text("Inconclusive: it matches at [0, 0]")
    expect(out.locator(".ascviz-wanted")).to_contain_text("Place in the golden")
    notebook.type("Place in the golden", "96, 96")
    expect(notebook.banner).to_contain_text("Fails")
    notebook.choose("Core", "AIC 0")
    expect(notebook.control("Place in the golden")).to_have_value("")


def test_a_13_mb_paste_and_a_12_mb_upload_load(notebook, tmp_path):
    record = dump_text(Dump([Record(np.arange(8192, dtype="f4"), desc=5, core=0)]))
    times = 13_000_000 // len(record) + 1
    out = notebook.show("x = av.explore(tab='dump'); x")
    notebook.control("Files").evaluate(PASTE, [record, times])
    expect(out.locator(".ascviz-file")).to_contain_text(f"a dump of {times} records")

    path, values = tmp_path / "workspace.bin", np.arange(256, dtype="f4")
    write_dump(Dump([Record(values, desc=77, core=core) for core in range(12)]), path, "legacy")
    with notebook.page.expect_file_chooser() as chooser:
        out.get_by_role("button", name="Browse").click()
    chooser.value.set_files(path)
    expect(out.locator(".ascviz-file")).to_contain_text("workspace.bin a dump of 12 records")


def test_dropped_files_get_roles_and_each_choice_a_control(notebook, tmp_path):
    values = np.arange(6, dtype="f4").reshape(2, 3)
    np.savez(tmp_path / "expected.npz", first=values + 1, second=values)
    write_dump(Dump([Record(values.ravel() * n, desc=n) for n in range(3)]), tmp_path / "run.log")
    files = [(path.name, list(path.read_bytes())) for path in sorted(tmp_path.iterdir())]
    out = notebook.show("av.explore(av.compare)")
    expect(notebook.banner).to_contain_text("Add a file for “Output” and “Golden”")
    notebook.banner.evaluate(DROP, files)
    expect(notebook.banner).to_contain_text("expected.npz holds 2 tensors. Choose one in “Key”.")
    assert listed(out) == [["Golden", "expected.npz"], ["Output", "run.log"]]
    notebook.choose("Key", "second")
    expect(notebook.banner).to_contain_text("run.log holds 3 records. Choose one in “Which”.")
    notebook.control("Which").select_option(index=2)
    expect(notebook.banner).to_contain_text("Passes")

    notebook.banner.evaluate(DROP, [("output.bin", list((values + 1).tobytes()))])
    expect(notebook.banner).to_contain_text("states no type. Choose its “Type”.")
    notebook.choose("Type", "float32")
    expect(notebook.banner).to_contain_text("Fails")
