"""How a build ends: the vector and the lines that apply it, or why there is none."""

from collections.abc import Iterator

from steeraudit.report import free_text_words, words
from steeraudit.report.blocks import Block, Code, Paragraph, Section
from steeraudit.summary.build import Build
from steeraudit.summary.run import Claim, SteerRecord, Summary
from steeraudit.vectors.formats import format_layers

IN_USE: tuple[Claim, ...] = ("holds_in_use", "keeps_the_rest")
TRY_AGAIN = "Try other wording, --layer or --doses."
OWN_IDEA = (
    "The trait score is the model's own idea of the trait, and it favours simply asking. For a second opinion, add a "
    "--scorer with a classifier or a word list, or a --judge."
)


def build(study: Build, summary: Summary) -> Section:
    replies, steer = summary["studies"]["open-ended"], next(iter(summary["audited"]["steers"].values()))
    blocks: list[Block] = []
    if file := summary["audited"].get("tested_file"):
        sentence = f"{_how_it_does(summary, steer)} {free_text_words.dose_sentence(replies)}"
        blocks += _uses(file, steer)
    else:
        sentence = f"There is none. {_why_none(summary, steer)}"
    if file := study.get("trait_file"):
        blocks += [Paragraph("To change its prompts, edit this file and build again into a new folder:")]
        blocks += [Code(f"  steeraudit build {file} --model MODEL --out DIR", file)]
    if replies.get("scorer", {}).get("name", "").startswith("trait:") and "other_scorers" not in replies:
        blocks.append(Paragraph(OWN_IDEA, "note"))
    return Section("build", "Your vector", sentence, blocks, blocks)


def _placement(steer: SteerRecord) -> str:
    return f"block{'s' * (len(steer['layers']) > 1)} {format_layers(steer['layers'])} with alpha {steer['alpha']:g}"


def _how_it_does(summary: Summary, steer: SteerRecord) -> str:
    if failed := [claim for claim in IN_USE if summary["claims"].get(claim) == "not_supported"]:
        return f"It changes the text at {_placement(steer)}, but fails {words.listed(failed)}."
    return f"It works at {_placement(steer)}."


def _why_none(summary: Summary, steer: SteerRecord) -> str:
    if not summary["studies"]["sweep"]["chosen"]:
        return f"No block and dose moved the score as intended and kept the replies coherent. {TRY_AGAIN}"
    best = f"The best candidate, {_placement(steer)},"
    if (verdict := summary.get("free_text_verdict")) != "changes_text":
        return f"{best} got {verdict} on prompts that it was not chosen on. {TRY_AGAIN}"
    unmet = [claim for claim in summary["settings"].get("require", ()) if summary["claims"][claim] != "supported"]
    return f"{best} changes the text, but does not pass {words.listed(unmet)}, which --require asks for."


def _uses(file: str, steer: SteerRecord) -> Iterator[Block]:
    yield Paragraph("In transformers, after `import steeraudit as sa`:")
    yield Code(f'  with sa.apply(model, sa.load_vector("{file}")):\n      model.generate(**inputs)', file)
    if steer["at"] != "all" or 0 in steer["layers"]:
        yield Paragraph("For llama.cpp, build it with --at all, and on no block before 1.", "note")
        return
    yield Paragraph("In llama.cpp:")
    convert, run = f"steeraudit vector convert {file} steer.gguf", "llama-cli -m MODEL.gguf --control-vector steer.gguf"
    yield Code(f"  {convert}\n  {run}", file)
