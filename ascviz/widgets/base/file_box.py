"""The one place where a view takes files: by drop, by path or by paste."""

import os
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import anywidget
import traitlets

from ...dump import Dump
from ...errors import AscvizError
from ...files import Source, content_of, identify, read_dump, tensor_names, uploaded
from . import controls
from .calls import Call, Evaluator, Expression, Given
from .controls import Control
from .file_row import FileRow
from .roles import Role
from .wording import MissingInputError

PASTED = "pasted text"
_TILING_IN_A_LOG = b"MatmulTiling"


class _Owner(Protocol):
    evaluator: Evaluator

    def refresh(self, _change: object = None) -> None: ...
    def reload(self) -> None: ...
    def hold(self, refresh: bool = True) -> AbstractContextManager[None]: ...
    def reporting(self) -> AbstractContextManager[None]: ...


class _Arrival(NamedTuple):
    """A file, or one tensor in it, that has yet to get a role."""

    name: str
    origin: str | Expression
    content: str
    key: str | None = None


def read_uploads(files: dict[str, bytes]) -> Dump:
    """Read uploaded files, by name, as one dump."""
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary, "uploads")
        folder.mkdir()
        for name, data in files.items():
            (folder / Path(name).name).write_bytes(data)
        return read_dump(folder)


class FileBox:
    """Takes files, gives each a role by its content and name, and lists what it took each for.

    Pass it to `View.__init__` as `files=`, and ask it for each role's contents in `call`.

    Attributes:
        rows: The files, in order of arrival.
        asked: The controls of the file that could not be read, by their arguments' names.
    """

    def __init__(self, roles: Sequence[Role], invitation: str) -> None:
        self.roles = {role.name: role for role in roles}
        self.rows: list[FileRow] = []
        self.asked: Mapping[str, Control] = {}
        self._invitation = invitation
        self._drop = _Drop(invitation, self._answer)
        self.widget = controls.row([self._drop]).add_class("ascviz-files")
        self._reload = controls.button("Reload", lambda: self._owner.reload(), "Read them again")
        self._holders: dict[Role, FileRow] = {}
        self._owner: _Owner

    def attach(self, owner: _Owner) -> None:
        self._owner = owner

    def __contains__(self, role: str) -> bool:
        return self.roles[role] in self._holders

    def __getitem__(self, role: str) -> FileRow:
        return self._holders[self.roles[role]]

    def get(self, role: str, **context: Any) -> Expression | None:
        """The call that reads the file in a role, if there is one. `context` is for a tiling."""
        if role not in self:
            return None
        self.asked = self[role].choices
        call = self[role].read(self.roles[role], self._owner.evaluator, **context)
        self.asked = {}
        return call

    def need(self, *roles: str, **context: Any) -> list[Expression]:
        """The calls that read the files in these roles. Asks for those that are missing."""
        found = [call for role in roles if (call := self.get(role, **context))]
        if missing := [f"“{self.roles[role].label}”" for role in roles if role not in self]:
            raise MissingInputError(
                f"Add a file for {' and '.join(missing)}: drop it here, type its path or paste it."
            )
        return found

    def record(self, role: str, dump: Dump) -> int:
        """Which record of the dump in a role is meant. Asks if there are several."""
        self.asked = self[role].choices
        index = self[role].record(dump)
        self.asked = {}
        return index

    def ask(self, role: str, argument: str) -> None:
        """Show one of a file's controls, for the error that is about to name it."""
        self[role].offer(argument)
        self.asked = self[role].choices

    def put(self, role: str, given: object, **settings: Any) -> None:
        """Fill a role with a path, an expression or a value. None leaves it as it is."""
        if isinstance(given, str | os.PathLike):
            path = os.fsdecode(given)
            self._place(FileRow(path, path, list(self.roles.values()), **settings), role)
        elif given is not None:
            origin = given if isinstance(given, Expression) else Given(role, given)
            self._place(FileRow("from Python", origin, [self.roles[role]]), role)

    def add_path(self, path: str | os.PathLike[str]) -> None:
        """Take a file or a folder, as if its path had been typed."""
        # A file manager copies a path with quotes around it.
        path = os.fsdecode(path).strip().strip("\"'")
        with self._arriving():
            source = Source.at(path)
            if role := next(
                (x for x in self.roles.values() if x.claims and x.claims(source)), None
            ):
                self.put(role.name, path)
            else:
                self._assign(list(self._arrivals(source, path)))

    def add_data(self, files: Mapping[str, bytes]) -> None:
        """Take files' bytes by name, as if they had been dropped."""
        with self._arriving():
            arrivals: list[_Arrival] = []
            for name, data in files.items():
                origin = Call(uploaded, Given("data", data, f"the bytes of {name!r}"), name)
                arrivals += self._arrivals(self._owner.evaluator.run(origin), origin)
            # Each core writes a file of its own.
            if len(dumps := {x.name: files[x.name] for x in arrivals if x.content == "dump"}) > 1:
                about = f"a dict of the bytes of {', '.join(map(repr, dumps))}, by name"
                whole = Call(read_uploads, Given("files", dumps, about)).named("dump")
                others = [x for x in arrivals if x.content != "dump"]
                arrivals = [_Arrival(f"{len(dumps)} files", whole, "dump"), *others]
            self._assign(arrivals)

    def remove(self, row: FileRow) -> None:
        self.rows.remove(row)
        self._holders = {role: each for role, each in self._holders.items() if each is not row}
        self._list()
        row.close()

    def close(self) -> None:
        for row in list(self.rows):
            self.remove(row)
        controls.close_all(self._reload)

    @contextmanager
    def _arriving(self) -> Iterator[None]:
        owner, self.asked = self._owner, {}
        # A path that is typed again means the file as it is now.
        owner.evaluator = Evaluator()
        with owner.reporting(), owner.hold():
            yield

    def _arrivals(self, source: Source, origin: str | Expression) -> Iterator[_Arrival]:
        """Raw bytes count as a tensor whose type is still to be chosen."""
        content = content_of(source, dtype=None)
        if not self._roles_for(content):
            raise AscvizError(
                f"{source.name} seems to be {identify(source).description}, which this view has "
                "no use for. Pass its path to av.explore."
            )
        keys = tensor_names(source) if content == "tensor" else []
        roles = self._roles_for(content)
        hinted: list[str | None] = [
            key for key in keys if any(role.is_hinted_by(key) for role in roles)
        ]
        if not 0 < len(hinted) <= len(roles):
            hinted = []
        yield from (_Arrival(source.name, origin, content, key) for key in hinted or [None])
        is_log = content == "dump" and not source.is_folder and source.is_text
        if is_log and self._roles_for("tiling") and _TILING_IN_A_LOG in source.text:
            yield _Arrival(source.name, origin, "tiling")

    def _roles_for(self, content: str) -> list[Role]:
        return [role for role in self.roles.values() if content in role.takes]

    def _assign(self, arrivals: list[_Arrival]) -> None:
        """Names decide first. The other files fill the empty roles in order."""
        taken: list[Role | None] = []
        for arrival in sorted(arrivals, key=lambda each: self._hinted(each) is None):
            fitting = self._roles_for(arrival.content)
            empty = (x for x in fitting if x not in self._holders and not x.optional)
            role = self._hinted(arrival) or next(empty, fitting[0] if len(fitting) == 1 else None)
            row = FileRow(arrival.name, arrival.origin, list(self.roles.values()), key=arrival.key)
            self._place(row, role.name if role and role not in taken else None)
            taken.append(role)

    def _hinted(self, arrival: _Arrival) -> Role | None:
        """The last role that the name hints at: golden_output.bin is a golden."""
        name = arrival.key or Path(arrival.name).name.partition(".")[0]
        roles = reversed(self._roles_for(arrival.content))
        return next((role for role in roles if role.is_hinted_by(name)), None)

    def _place(self, row: FileRow, role: str | None) -> None:
        if role:
            if role in self:
                self.remove(self[role])
            self._holders[self.roles[role]], row.role.value = row, self.roles[role]
        self.rows.append(row)
        row.role.observe(lambda change: self._recast(row, change.old, change.new), "value")
        row.on_change(lambda _: self._owner.refresh())
        row.remove.on_click(lambda _: self._removed(row))
        self._list()

    def _recast(self, row: FileRow, old: Role | None, new: Role | None) -> None:
        """Give a file another role. The file that had it takes the old one, or none."""
        with self._owner.hold():
            if other := self._holders.get(new) if new else None:
                other.role.value = old if old in dict(other.role.options).values() else None
            self._holders = {each.role.value: each for each in self.rows if each.role.value}

    def _removed(self, row: FileRow) -> None:
        self.remove(row)
        self._owner.refresh()

    def _list(self) -> None:
        reload = [self._reload] if any(isinstance(row.origin, str) for row in self.rows) else []
        self._drop.invitation = "Drop, type or paste more" if self.rows else self._invitation
        self.widget.children = [self._drop, *(row.widget for row in self.rows), *reload]

    def _answer(self, path_or_files: str | dict[str, bytes]) -> None:
        if isinstance(path_or_files, str):
            self.add_path(path_or_files)
        else:
            self.add_data(path_or_files)


class _Drop(anywidget.AnyWidget):  # type: ignore[misc]
    """The box itself. It passes on a typed path, or the bytes of some files by name."""

    _esm = Path(__file__).with_name("file_box.js").read_text(encoding="utf-8")
    invitation = traitlets.Unicode().tag(sync=True)

    def __init__(self, invitation: str, take: Callable[[str | dict[str, bytes]], None]) -> None:
        super().__init__(invitation=invitation)
        self._take = take
        self._parts: dict[str, list[bytes]] = defaultdict(list)
        self.on_msg(self._receive)

    def _receive(self, _: object, message: dict[str, str], buffers: list[memoryview]) -> None:
        try:
            if message["kind"] == "part":
                self._parts[message["name"] or PASTED].append(bytes(buffers[0]))
                return
            parts, self._parts = self._parts, defaultdict(list)
            if message["kind"] == "end":
                self._take({name: b"".join(parts[name]) for name in parts})
            elif message["kind"] == "path":
                self._take(message["path"])
        finally:
            self.send({})
