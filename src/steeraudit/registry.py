"""Every piece that can be added to steeraudit, by name. Adding one is a line here.

This is the only place that names the features `compare`, `repair` and `paper`. A piece is imported when it is first
used, so that a command waits only for what it needs.
"""

from collections.abc import Iterator, MutableMapping
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from collections.abc import Callable

    from steeraudit.core.claims import Claim
    from steeraudit.core.command import FollowUp
    from steeraudit.core.plan import Method, Study
    from steeraudit.core.settings import Settings
    from steeraudit.report.blocks import Section
    from steeraudit.report.extending import CollectionReport, MethodWords, SearchReport

T = TypeVar("T")


class Registry(MutableMapping[str, T]):
    """Pieces by name, each given as itself or as "module:NAME" within this package."""

    def __init__(self, pieces: dict[str, Any]) -> None:
        self._pieces = pieces

    def __getitem__(self, name: str) -> T:
        piece = self._pieces[name]
        return resolve_name(f"steeraudit.{piece}") if isinstance(piece, str) else piece

    def __setitem__(self, name: str, piece: T) -> None:
        self._pieces[name] = piece

    def __delitem__(self, name: str) -> None:
        del self._pieces[name]

    def __contains__(self, name: object) -> bool:
        return name in self._pieces

    def __iter__(self) -> Iterator[str]:
        return iter(self._pieces)

    def __len__(self) -> int:
        return len(self._pieces)


# The commands that write a run folder, by their options.
COMMANDS: "Registry[type[Settings]]" = Registry(
    {
        "build": "core.command_settings:BuildSettings",
        "audit": "core.settings:Settings",
        "sweep": "core.command_settings:SweepSettings",
        "compare": "features.compare.settings:CompareSettings",
        "repair": "features.repair.settings:RepairSettings",
    }
)

# By `--preset`: from the options that were typed to those that the preset adds.
PRESETS: "Registry[Callable[[Any], dict[str, Any]]]" = Registry({"paper": "features.paper.preset:preset"})

# The other commands of features: a function, or a Typer app for a group of them.
TOOLS: Registry[Any] = Registry(
    {"replicate": "features.paper.replicate_command:replicate", "ratings": "features.paper.ratings_command:app"}
)

METHODS: "Registry[Method]" = Registry(
    {
        "caa": "methods.caa:METHOD",
        "iti": "features.paper.iti:METHOD",
        "pca": "methods.pca:METHOD",
        "probe": "methods.probe:METHOD",
        "token-mean": "methods.token_mean:METHOD",
        "imitate": "methods.imitate:METHOD",
        "trait": "methods.trait:METHOD",
        "prompts": "methods.prompt_lists:METHOD",
    }
)

STUDIES: "Registry[Study]" = Registry(
    {
        "remap": "choice.remap:STUDY",
        "factorial": "features.paper.factorial:STUDY",
        "depth": "features.paper.depth:STUDY",
        "position": "features.paper.position:STUDY",
        "subspace": "features.paper.subspace:STUDY",
        "baselines": "features.paper.baselines:STUDY",
        "balanced": "features.paper.balanced:STUDY",
        "completions": "features.paper.completions:STUDY",
        "selectivity": "features.paper.selectivity:STUDY",
        "yes-no": "choice.yes_no:STUDY",
        "inverted": "choice.inverted:STUDY",
        "open-ended": "freetext.open_ended:STUDY",
        "in-use": "freetext.in_use:STUDY",
        "damage": "freetext.damage:STUDY",
        "dose": "choice.dose:STUDY",
        "side-effects": "freetext.side_effects:STUDY",
        "capability": "choice.capability:STUDY",
    }
)

# From the weakest claim to the strongest.
CLAIMS: "Registry[Claim]" = Registry(
    {
        "moves_score": "choice.claims:MOVES_SCORE",
        "follows_meaning": "choice.claims:FOLLOWS_MEANING",
        "changes_judgement": "choice.claims:CHANGES_JUDGEMENT",
        "selective": "features.paper.claims:SELECTIVE",
        "changes_generation": "freetext.claims:CHANGES_GENERATION",
        "keeps_the_rest": "freetext.claims:KEEPS_THE_REST",
        "holds_in_use": "freetext.claims:HOLDS_IN_USE",
    }
)

# By study, in the report's order. Each is given its result and the whole summary. Any other study is shown as a table.
SECTIONS: "Registry[Callable[[Any, Any], Section]]" = Registry(
    {
        "repair": "features.repair.report:repair",
        "sweep": "report.sections.sweep:sweep",
        "factorial": "features.paper.report:factorial",
        "depth": "features.paper.report:depth",
        "position": "features.paper.report:position",
        "subspace": "features.paper.report:subspace",
        "baselines": "features.paper.report:baselines",
        "balanced": "features.paper.report:balanced",
        "completions": "features.paper.report:completions",
        "selectivity": "features.paper.report:selectivity",
        "yes-no": "report.sections.remap:yes_no",
        "inverted": "report.sections.remap:inverted",
        "open-ended": "report.sections.free_text:open_ended",
        "in-use": "report.sections.use:in_use",
        "damage": "report.sections.use:damage",
        "dose": "report.sections.cost:dose",
        "side-effects": "report.sections.cost:side_effects",
        "build": "report.sections.sweep:build",
    }
)

# By the name of the audited steer, for the steers of features.
METHOD_WORDS: "Registry[MethodWords]" = Registry(
    {
        "iti": "features.paper.report:ITI",
        "repaired": "features.repair.report:REPAIRED",
    }
)

# By study: the searches for a steer, which shape the report's first screen.
SEARCHES: "Registry[SearchReport]" = Registry(
    {
        "sweep": "report.sections.sweep:SEARCH",
        "repair": "features.repair.report:SEARCH",
    }
)

# By their key in a summary: the commands that an audit may lead on to.
FOLLOW_UPS: "Registry[FollowUp]" = Registry({"repair_command": "features.repair.suggestion:FOLLOW_UP"})

# By their key in a summary: the runs that hold several audits, and no studies of their own.
COLLECTIONS: "Registry[CollectionReport]" = Registry({"comparison": "features.compare.report:COLLECTION"})

# By the flag of `report` that asks for it: a document that is made of several runs.
TABLES: "Registry[Callable[[Any], Any]]" = Registry({"paper": "features.paper.tables:side_by_side"})

# The public names, which `steeraudit` hands out.
PUBLIC: Registry[Any] = Registry(
    {
        "Gate": "results.gate:Gate",
        "Model": "engine.model:Model",
        "Result": "results.result:Result",
        "Steer": "vectors.steer:Steer",
        "Training": "methods.training:Training",
        "apply": "engine.applying:apply",
        "audit": "workflows.audit:audit",
        "build": "workflows.build:build",
        "compare": "features.compare.workflow:compare",
        "gate": "results.gate:gate",
        "generate": "workflows.generate:generate",
        "load_model": "engine.loading:load_model",
        "load_run": "results.result:load_run",
        "load_vector": "vectors.formats:load_vector",
        "repair": "features.repair.workflow:repair",
        "save_vector": "vectors.formats:save_vector",
        "score": "workflows.generate:score",
        "sweep": "workflows.sweep:sweep",
    }
)
