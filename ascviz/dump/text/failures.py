"""What a log says went wrong: AI Core exceptions, failures on the host, and failed asserts."""

import re
from collections.abc import Iterator
from dataclasses import replace

from ..notices import Fault, Printf

_LONGEST = 2000
_CODE = r"\s*(0x[0-9a-fA-F]{1,16}|\d{1,18})"
_DEVICE_LEADS = b"error from device(", b"errcode:(", b"errorStr:"
_DEVICE_MESSAGE = re.compile(rb"error from device\(|The extend info: errcode:\(|errorStr:")
# The runtime ends each message with the place in its source.
_PLACE = b"[FUNC"
_CAUSE = re.compile(r"errorStr: *(.*?)(?: *(?:fixp_error|subErrType|\[FUNC)|$)")
_NEW_MESSAGE = re.compile(rb"\s*(?:$|E[A-Z0-9]\d{4}|\[[A-Z]+\]|Trace[bB]ack|Kernel task|Aicore )")

_KNOWN_WORDS = re.compile(rb"\bcore id is \d+,|\berror code = \w+,|\berrorStr: |\[FUNC")

_ERROR = re.compile(rb"E[A-Z0-9]\d{4}|ERROR|Error")
_TILING = re.compile(
    rb"(?i)(?:\b(\w{1,100}+)\]? (?:do|run) )?tiling(?: func\w*)? fail(?:ed)?\b"
    rb"|fail(?:ed)? to (?:execute|do|run) tiling"
)
_CALL = re.compile(rb"call (aclnn\w{1,100}) failed")
_TAGGED = re.compile(rb"EZ9999[^\n]{0,%d}" % _LONGEST)
_TAG = re.compile(r"(?:\w*\(?EZ9999\)?:?|\[PID: ?\d+\]|\d{4}-[-\d:.]+|Inner Error[!,.]?|\s)*+")
# What the runtime says of a kernel that has started.
_ON_DEVICE = re.compile(
    rb"(?i)(?:ai ?core|aivec|vector core) (?:exception|error|timeout|kernel execute)"
    rb"|Kernel task happen error|\b5070(?:1[456]|3[456]|4[2-5])\b"
)

_ASSERT = re.compile(rb"\[ASSERT\][^\r\n]{0,500}")
# CPU debug mode: a check names its core or source line, and then the process aborts.
_CPU_CHECK = re.compile(
    rb"\[ERROR\] ?(?:\[(?:Block_|AI[CV]_|CORE_)\w+\] ?)*+\[[^\]\n]{1,300}\.\w+:\d+\][^\r\n]{0,500}"
)
_CPU_CORE = re.compile(rb"\[(AI[CV]|CORE|Block)_(\d{1,9})\]")
_CPU_ABORT = re.compile(
    rb"\[ERROR\][^\r\n]{0,80}error happened!|SIG[A-Z]+ Signal [^\r\n]{0,80}catched"
)
_C_ASSERT = re.compile(rb"[^\s:]{1,300}:\d+: [^\r\n]{0,1000}?Assertion `[^\r\n]{0,500}' failed")


def read_asserts(texts: list[bytes]) -> list[Printf]:
    """The failed asserts of a device, and of CPU debug mode, in the texts of a log's writers."""
    found = [line for text in texts for line in _ASSERT.findall(text)]
    for text in texts:
        aborts = _CPU_ABORT.findall(text) if b"happened!" in text or b"catched" in text else []
        checks = [x for x in _CPU_CHECK.findall(text) if aborts or _CPU_CORE.search(x)]
        if aborts and not checks:
            lines = (x for x in text.splitlines() if b"Assertion `" in x)
            checks = [x[0] for line in lines if (x := _C_ASSERT.search(line[:_LONGEST]))]
        found += [b"[ASSERT] " + x.removeprefix(b"[ERROR]") for x in checks or aborts[-1:]]
    return [Printf(_decoded(line) + "\n", None, None) for line in dict.fromkeys(found)]


def read_faults(texts: list[bytes]) -> list[Fault]:
    """Each AI Core exception, and each failure of an operator on the host."""
    faults = [fault for text in texts for fault in _device_faults(text)]
    faults += [fault for text in texts for fault in _tiling_failures(text)][:1]
    tagged = [line for text in texts for line in _TAGGED.findall(text)]
    if tagged and not faults:
        # The tag is generic, so only its message can say where the failure was.
        said = (_TAG.sub("", _decoded(line.partition(_PLACE)[0]), 1) for line in tagged)
        on_device = any(_ON_DEVICE.search(text) for text in texts)
        faults = [Fault(None if on_device else "unknown", text=next(filter(None, said), ""))]
    return list(dict.fromkeys(faults))


def _device_faults(text: bytes) -> list[Fault]:
    """One message names the core. That one or a later one gives the cause."""
    faults: list[Fault] = []
    for message in _device_messages(text):
        if message.startswith("error from"):
            kind = re.search(r"aicore|aivec", message)
            code, core = _number(message, "error code ="), _number(message, "core id is")
            faults.append(Fault(kind and kind[0], code, core))
        cause = _CAUSE.search(message)
        if cause or "errcode:(" in message:
            if not faults or faults[-1].text:
                faults.append(Fault(code=_number(message, r"errcode:\(")))
            faults[-1] = replace(
                faults[-1],
                block=_number(message, r"\bblk:"),
                sub_block=_number(message, "sublk:"),
                text=cause[1].strip() if cause else "",
            )
    return faults


def _device_messages(text: bytes) -> Iterator[str]:
    """Each message on one line, although a terminal may have wrapped it."""
    at = 0
    if not any(lead in text for lead in _DEVICE_LEADS):
        return
    while found := _DEVICE_MESSAGE.search(text, at):
        at = found.start()
        first, *others = text[at : at + _LONGEST].split(b"\n")
        lines = [first]
        for line in others:
            begins_another = b"error from device(" in line or b"The extend info" in line
            if _has_end(lines[-2:]) or begins_another or _NEW_MESSAGE.match(line):
                break
            lines.append(line)
        # Only the place at a message's end shows that later lines are part of it.
        lines = lines if _has_end(lines) else [first]
        lead = text[max(0, at - _LONGEST) : at].rpartition(b"\n")[2]
        at += len(b"\n".join(lines))
        yield _decoded(_unwrapped([line.rstrip(b"\r") for line in lines], len(lead)))


def _has_end(lines: list[bytes]) -> bool:
    return _PLACE in b"".join(lines).replace(b"\r", b"")


def _unwrapped(lines: list[bytes], indent: int) -> bytes:
    """A terminal fills its lines and cuts anywhere. An editor or a browser breaks at a blank."""
    widths = {indent + len(lines[0]), *map(len, lines[1:-1])}
    joined, spaced = b"".join(lines), b" ".join(line.strip() for line in lines)
    if len(widths) > 1:
        return spaced
    # One full line proves little, so the message's own words decide.
    return max(joined, spaced, key=lambda message: len(_KNOWN_WORDS.findall(message)))


def _tiling_failures(text: bytes) -> Iterator[Fault]:
    if b"iling" not in text or not _ERROR.search(text):
        return
    in_report = False
    for line in text.splitlines():
        # The runtime indents the later lines of a report.
        in_report = bool(_ERROR.search(line)) or (in_report and b"  " in line)
        if in_report and b"iling" in line and (found := _TILING.search(line[:_LONGEST])):
            name, call = _decoded(found[1] or b""), _CALL.search(text)
            if not name[:1].isupper():
                name = _decoded(call[1]) if call else ""
            said = line[found.start() : _LONGEST].partition(_PLACE)[0]
            yield Fault("tiling", text=_decoded(said).strip(), operator=name)
            return


def _decoded(text: bytes) -> str:
    return text.decode(errors="replace").rstrip()


def _number(message: str, lead: str) -> int | None:
    found = re.search(lead + _CODE, message)
    return int(found[1], 16 if found[1].startswith("0x") else 10) if found else None
