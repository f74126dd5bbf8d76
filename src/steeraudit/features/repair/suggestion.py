"""The repair that an audit suggests."""

from steeraudit.core.address import without_server
from steeraudit.core.command import Command, FollowUp
from steeraudit.summary.run import Summary


def _repair_for(summary: Summary) -> Command | None:
    """The command that searches for a better vector on an audit's data, model and contrasts."""
    audit = Command.of(summary)
    if audit.name != "audit" or "data" not in audit.options:
        return None
    model = without_server(audit.options["model"])  # a repair needs the weights
    # Items with their own options have one contrast, with no real name.
    contrasts = None if summary["data"]["own_options"] else list(summary["data"]["pairs"])
    return audit.related("repair", ()).but(model=model, contrast=contrasts)


FOLLOW_UP = FollowUp(_repair_for, ("identifier", "mixed"), "To search for a vector that follows meaning, run:")
