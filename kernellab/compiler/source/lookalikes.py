"""Characters that come with text pasted from slides and web pages, and pass for ASCII."""

import re
import unicodedata

from kernellab.compiler.source.tokens import COMMENT, QUOTED, RAW_STRING

_TWINS = {
    twin: ascii_
    for ascii_, twins in {
        '"': "“”„‟″«»",
        "'": "‘’‚‛′´ʼ",
        "-": "‐‑‒–—―−",
        "*": "×∗⁎·",
        "/": "÷⁄∕",
        "<=": "≤",
        ">=": "≥",
        "!=": "≠",
        "->": "→",
        "<<": "≪",
        ">>": "≫",
        "<": "‹⟨〈",
        ">": "›⟩〉",
        "|": "∣│",
        "^": "ˆ",
        "~": "˜∼",
        ".": "。",
        ",": "、",
        **dict(zip("aceijopsxyABCEHKMOPTX", "асеіјорѕхуАВСЕНКМОРТХ", strict=True)),  # Cyrillic
    }.items()
    for twin in twins
} | dict(zip("οΑΒΕΗΙΚΜΝΟΡΤΧ", "oABEHIKMNOPTX", strict=True))  # Greek


_SUSPECT = re.compile(rf"{COMMENT}|{RAW_STRING}|\d'\w|{QUOTED}|(?P<character>[^\t-~])")


def lookalikes(text: str) -> dict[int, str]:
    """A message for each such character outside comments and strings, by its offset."""
    suspects = (match for match in _SUSPECT.finditer(text) if match["character"])
    return {match.start(): message for match in suspects if (message := _describe(match[0]))}


def _describe(character: str) -> str | None:
    name = f"U+{ord(character):04X} {unicodedata.name(character, 'control character').lower()}"
    if character.isspace():
        return f"this is not an ordinary space, but {name}. Type a space in its place."
    if unicodedata.category(character) in ("Cf", "Cc"):
        return f"there is an invisible character here, {name}. Delete it."
    if character == "\ufffd":
        return "this character was not saved as UTF-8. Type it again, or save the file as UTF-8."
    twin = _TWINS.get(character) or unicodedata.normalize("NFKC", character)
    return (
        f"{character} is {name}, which only looks like {twin}. Type {twin} in its place."
        if twin.isascii()
        else None
    )
