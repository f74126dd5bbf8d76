"""The claim that a steer tells a pair's two items apart."""

from steeraudit.choice.claims import if_evidence_suffices
from steeraudit.core.claims import Claim, Finding, NotRun, from_study
from steeraudit.summary.run import Studies


def _selective(studies: Studies, not_run: NotRun) -> Finding:
    finding = from_study(studies, "selectivity", not_run)
    return if_evidence_suffices(finding, studies["remap"]) if "selectivity" in studies else finding


SELECTIVE = Claim(
    "is selective",
    "selectivity",
    _selective,
    needs_data=True,
    measure="separation",
    place="selectivity.original.separation",
)
