"""Summaries of the first release, whose verdicts rest on source items alone."""

from copy import deepcopy
from typing import Any

from steeraudit.claims.support import EARLIER_RULE, TESTED_BY, conclusions
from steeraudit.summary.run import Summary


def by_todays_rules(summary: Summary) -> Summary:
    """With only the claims that the stored estimates support today. The files stay as they are."""
    if "claim_reasons" in summary or "comparison" in summary:
        return summary
    from steeraudit.studies import STUDIES  # slow to import

    studies: Any = deepcopy(summary["studies"])
    for name in studies.keys() & TESTED_BY.values():
        STUDIES[name].conclude(studies[name])
    warnings = [EARLIER_RULE, *summary["warnings"]]
    return {**summary, **conclusions(studies, summary["not_run"]), "studies": studies, "warnings": warnings}
