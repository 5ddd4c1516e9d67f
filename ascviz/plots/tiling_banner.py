"""A tiling's verdict, which all its pictures share."""

from ..render import Banner
from ..tiling import Tiling
from ..wording import counted


def tiling_banner(t: Tiling) -> Banner:
    """Legal or illegal. Inconclusive where an assumed chip or type decides."""
    broken = t.violations()
    errors = [x for x in broken if x.is_error]
    warnings = {x.rule: x.message for x in broken if not x.is_error}
    findings = {}
    if errors[1:]:
        findings[f"breaks {counted(len(errors), 'rule')}"] = " ".join(x.message for x in errors)
    findings |= {f"warning: {rule}": said for rule, said in warnings.items() if rule != "extent"}
    if t.assumed:
        findings[f"{counted(len(t.assumed), 'field')} assumed"] = t.assumptions
    detail = f"Assumed: {t.assumptions}." if t.assumed else ""
    if doubt := t.doubt():
        return Banner("inconclusive", "Inconclusive:", "", findings, detail, doubt.worded)
    if errors:
        return Banner("fail", "Illegal:", errors[0].message, findings, detail)
    if "extent" in warnings:
        return Banner("caution", "Legal, but", warnings["extent"], findings, detail)
    fullest = t.limiting_buffer
    sentence = (
        f"base blocks of {t.base_m} x {t.base_n} x {t.base_k} on {counted(t.used_core_num, 'core')}"
        f" of {t.chip}. {fullest.name} is the fullest buffer, at {fullest.fraction:.0%}."
    )
    return Banner("pass", "Legal:", sentence, findings, t.summary)
