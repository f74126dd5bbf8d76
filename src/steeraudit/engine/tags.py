"""The tags that chat templates and models write, and which of them close which."""

import re

TAG = re.compile(r"<[^<>\s]+>|\[[^\[\]\s]+\]|◁[^◁▷\s]+▷")
PIECE = re.compile(r"<[^<>]*>|\[[^\[\]]*\]|◁[^◁▷]*▷|\w+|\S")  # a tag is never cut in two
OF_REASONING = re.compile(r"think|thought|reason|inner", re.IGNORECASE)
CLOSES = re.compile(r"^./|^<[^|]+\|>|(?<![a-z])(?:end|suffix)", re.IGNORECASE)
ENDS = {"start": "end", "START": "END", "begin": "end", "BEGIN": "END", "prefix": "suffix"}
CLOSING = "\n{}\n\n"  # after reasoning, where a template does not show its own spacing


def twin_of(opening: str) -> str:
    """The tag that closes it: </think>, [/THINK], <|END_THINKING|> or <channel|>."""
    for word, end in ENDS.items():
        if word in opening:
            return opening.replace(word, end)
    return f"<{opening[2:-1]}|>" if re.fullmatch(r"<\|[^|]+>", opening) else f"{opening[0]}/{opening[1:]}"


def opens_reasoning(tag: str) -> bool:
    return bool(TAG.fullmatch(tag) and OF_REASONING.search(tag) and not CLOSES.search(tag))


def starts_with_reasoning_tag(text: str) -> str:
    """That tag, if there is one."""
    return next(filter(opens_reasoning, PIECE.findall(text)[:1]), "")


def ends_in_reasoning_tag(text: str) -> str:
    return next(filter(opens_reasoning, PIECE.findall(text)[-1:]), "")


def paired_tags(text: str) -> list[re.Match[str]]:
    """Each tag whose twin comes later."""
    return [tag for tag in TAG.finditer(text) if twin_of(tag[0]) in text[tag.end() :]]
