"""Real JupyterLab on loopback, driven through Chromium. The tests and the benchmarks share it."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import nbformat
from playwright.sync_api import sync_playwright

TIMEOUT_MS = 90_000
KERNEL = "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel"
STDERR = "[data-mime-type='application/vnd.jupyter.stderr']"
# Keeps count of the requests that the kernel has yet to finish.
WATCH = f"""() => {{
    const watch = window.watch = {{open: new Set(), last: 0}};
    {KERNEL}.anyMessage.connect((_, {{msg, direction}}) => {{
        watch.last = performance.now();
        if (direction == "send" && msg.header.msg_type == "comm_msg") {{
            watch.open.add(msg.header.msg_id);
        }}
        if (msg.content.execution_state == "idle") watch.open.delete(msg.parent_header.msg_id);
    }});
}}"""
SETTLE = """() => new Promise(resolve => {
    watch.last = performance.now();
    const look = () => {
        const isQuiet = !watch.open.size && performance.now() - watch.last > 120;
        isQuiet ? requestAnimationFrame(resolve) : setTimeout(look, 20);
    };
    look();
})"""
REPLACE_CELL = """source => {
    const {content: notebook} = jupyterapp.shell.currentWidget;
    const cells = notebook.model.sharedModel;
    cells.insertCell(0, {cell_type: "code", source, metadata: {trusted: true}});
    cells.deleteCellRange(1, cells.cells.length);
    notebook.activeCellIndex = 0;
}"""
WINDOW = {"width": 1366, "height": 768}
SETTINGS = {
    "@jupyterlab/apputils-extension:notification": {"fetchNews": "false", "checkForUpdates": False},
}


def find_chromium():
    names = (os.environ.get("ASCVIZ_CHROMIUM", ""), "chromium", "chromium-browser", "google-chrome")
    return next(filter(None, map(shutil.which, names)), None)


@contextmanager
def start_server(folder):
    """Start JupyterLab in `folder`, with settings of its own. It serves Notebook 7 as well."""
    folder, token = Path(folder), secrets.token_hex(16)
    for plugin, values in SETTINGS.items():
        package, name = plugin.split(":")
        file = folder / ".settings" / package / f"{name}.jupyterlab-settings"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(values))
    private = {
        "JUPYTER_CONFIG_DIR": ".config",
        "JUPYTER_DATA_DIR": ".data",
        "JUPYTER_RUNTIME_DIR": ".runtime",
        "JUPYTERLAB_SETTINGS_DIR": ".settings",
        "JUPYTERLAB_WORKSPACES_DIR": ".workspaces",
        "IPYTHONDIR": ".ipython",
    }
    env = os.environ | {name: str(folder / path) for name, path in private.items()}
    command = [sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root", "--ip=127.0.0.1"]
    command += ["--port=0", "--expose-app-in-browser", "--LabApp.extension_manager=readonly"]
    command += ["--JupyterNotebookApp.expose_app_in_browser=True"]
    with (folder / ".log").open("w") as log:
        server = subprocess.Popen(
            command, cwd=folder, env=env | {"JUPYTER_TOKEN": token}, stdout=log, stderr=log
        )
    try:
        yield Server(folder, _wait_for_url(server, folder), token)
    finally:
        server.terminate()
        server.wait()


@contextmanager
def start_lab(folder):
    """Start a server in `folder`, and a browser."""
    with start_server(folder) as server, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=find_chromium())
        yield Lab(server, browser)
        browser.close()


def _wait_for_url(server, folder):
    info = folder / ".runtime" / f"jpserver-{server.pid}.json"
    deadline = time.monotonic() + TIMEOUT_MS / 1000
    while "is running at" not in (log := (folder / ".log").read_text()):
        if server.poll() is not None or time.monotonic() > deadline:
            raise RuntimeError(f"JupyterLab did not start:\n{log}")
        time.sleep(0.1)
    return json.loads(info.read_text())["url"]


class Server:
    def __init__(self, folder, url, token):
        self.folder, self.url, self.token = folder, url, token
        self._numbers = count()

    def new_notebook(self, route=None):
        """An empty notebook's path, and its address. The route "notebooks" is Notebook 7's."""
        number = next(self._numbers)
        path, route = self.folder / f"{number}.ipynb", route or f"lab/workspaces/w{number}/tree"
        kernel = {"name": "python3", "display_name": "Python 3"}
        nbformat.write(nbformat.v4.new_notebook(metadata={"kernelspec": kernel}), path)
        return path, f"{self.url}{route}/{path.name}?token={self.token}"


class Lab:
    def __init__(self, server, browser):
        self.server, self.browser = server, browser

    @contextmanager
    def notebook(self, route=None):
        """A new notebook with a new kernel."""
        path, address = self.server.new_notebook(route)
        with self.browser.new_context(viewport=WINDOW) as context:
            context.set_default_timeout(TIMEOUT_MS)
            page = context.new_page()
            page.goto(address)
            notebook = Notebook(page, path)
            try:
                yield notebook
            finally:
                page.evaluate("jupyterapp.shell.currentWidget.sessionContext.shutdown()")


class Notebook:
    """An open notebook. `errors` collects what its console reports."""

    def __init__(self, page, path):
        self.page, self.path, self.errors = page, path, []
        self.wait_for_kernel()
        self.output = page.locator(".jp-Notebook .jp-CodeCell .jp-OutputArea").first
        self.banner = self.output.locator(".ascviz-banner:visible").first
        page.on("pageerror", lambda error: self.errors.append(str(error)))
        page.on("console", self._logged)

    def _logged(self, line):
        if line.type == "error":
            self.errors.append(f"{line.text} ({line.location['url']})")

    def wait_for_kernel(self):
        self.page.wait_for_function(f"{KERNEL}?.status == 'idle'")
        self.page.locator("#jupyterlab-splash").wait_for(state="detached")
        self.page.evaluate(WATCH)

    def restart_kernel(self):
        self.page.evaluate(f"{KERNEL}.restart()")
        self.wait_for_kernel()

    def command(self, name, **arguments):
        self.page.evaluate(
            "async ([n, a]) => { await jupyterapp.commands.execute(n, a) }", [name, arguments]
        )

    def run(self, code):
        """Make code the notebook's only cell, run it, and return its output area.

        A traceback raises.
        """
        self.page.evaluate(REPLACE_CELL, code)
        self.command("notebook:run-cell")
        for text in self.output.locator(STDERR).all_inner_texts():
            assert "Traceback" not in text, text
        return self.output

    def show(self, code):
        """Run code that displays a view, and return its output area once it is drawn."""
        self.run(code).locator(".ascviz-canvas[data-frames], .ascviz-failed").first.wait_for(
            state="attached"
        )
        self.settle()
        return self.output

    def execute(self, code, expression="None"):
        """Run code outside any cell. Returns an expression's value afterwards, by way of JSON."""
        text = self.page.evaluate(
            f"""async ([code, expression]) => {{
                const request = {{code, silent: true, user_expressions: {{expression}}}};
                const {{content}} = await {KERNEL}.requestExecute(request).done;
                const found = content.user_expressions?.expression ?? content;
                if (found.status != "ok") throw Error(`${{found.ename}}: ${{found.evalue}}`);
                return found.data["text/plain"];
            }}""",
            [code, f"__import__('json').dumps({expression}).encode().hex()"],
        )
        return json.loads(bytes.fromhex(text.strip("'")))

    def value(self, expression):
        return self.execute("", expression)

    def settle(self):
        """Wait until the kernel has answered everything, and has been quiet for a moment."""
        self.page.evaluate(SETTLE)

    def reload(self):
        self.page.reload()
        self.wait_for_kernel()

    def pixels(self, output):
        """What the visible plots of an output show, to compare before and after."""
        return output.locator(".ascviz-base:visible").evaluate_all(
            "all => all.map(c => c.toDataURL())"
        )

    @contextmanager
    def redraw(self, output):
        """Wait, on leaving, until the output's pixels have changed and settled."""
        before = self.pixels(output)
        yield
        deadline = time.monotonic() + TIMEOUT_MS / 1000
        while self.pixels(output) in (before, []):
            errors = output.locator(".ascviz-lead:visible").all_inner_texts()
            assert time.monotonic() < deadline, f"The picture did not change. {errors}"
            self.page.wait_for_timeout(50)
        self.settle()

    def control(self, label):
        """The visible input with this label."""
        return self.output.get_by_label(label, exact=True).filter(visible=True).first

    def choose(self, label, option):
        self.control(label).select_option(option)
        self.settle()

    def type(self, label, text):
        self.control(label).fill(text)
        self.control(label).press("Enter")
        self.settle()

    def open_tab(self, title):
        self.output.get_by_role("tab", name=title).click()
        self.settle()
        self.output.locator(".ascviz-base:visible").first.wait_for()
        self.settle()

    def slider(self, output, label):
        """The handle of the visible slider with this label, to press keys on."""
        named = self.page.get_by_text(label, exact=True)
        control = output.locator(".widget-slider:visible, .ascviz-size:visible").filter(has=named)
        return control.locator(".noUi-handle").first

    def point(self, output, key, across=0.5, down=0.5):
        """Move the mouse to these shares of a panel's width and height."""
        plot = output.locator(f".ascviz-plot[data-key='{key}']:visible").first
        plot.scroll_into_view_if_needed()
        left, top, width, height = map(float, plot.get_attribute("data-frame").split(","))
        corner = plot.bounding_box()
        self.page.mouse.move(corner["x"] + left + across * width, corner["y"] + top + down * height)

    def hover(self, output, key, across=0.5, down=0.5):
        """Point at a place in a panel, and return the tooltip."""
        self.point(output, key, across, down)
        self.settle()
        return output.locator(".ascviz-tip:visible").inner_text()

    def click(self, output, key, across=0.5, down=0.5):
        self.point(output, key, across, down)
        self.page.mouse.down()
        self.page.mouse.up()
        self.settle()

    def set_theme(self, theme):
        """Switch to "Light" or "Dark"."""
        name = f"JupyterLab {theme}"
        if self.page.locator("body").get_attribute("data-jp-theme-name") == name:
            return
        self.command("apputils:change-theme", theme=name)
        self.page.locator(f"body[data-jp-theme-name='{name}']").wait_for(state="attached")
        self.page.locator("#jupyterlab-splash").wait_for(state="detached")
        self.settle()

    def screenshots(self, output, stem):
        """Save <stem>-light.png and <stem>-dark.png."""
        output.screenshot(path=f"{stem}-light.png")
        self.set_theme("Dark")
        output.screenshot(path=f"{stem}-dark.png")
        self.set_theme("Light")
