"""Characters that come with text pasted from slides and web pages, and pass for ASCII."""

import unicodedata

from kernellab.compiler.source.tokens import Token, directives, tokenize, tokenize_directive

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


def lookalikes(text: str) -> dict[int, str]:
    """A message for each such character outside comments and strings, by its offset."""
    if text.isascii():
        return {}
    tokens = [token for token in tokenize(text) if token.kind != "directive"]
    tokens += [token for directive in directives(text) for token in tokenize_directive(text, directive)]
    found = {}
    for token in tokens:
        for offset, character in _suspects(token):
            if message := _describe(character):
                found[offset] = message
    # Python takes a no-break space for white space, so it is in no token.
    quoted = [(token.start, token.end) for token in tokens if token.kind == "literal"]
    for offset, character in enumerate(text):
        if character.isspace() and not character.isascii() and not any(a <= offset < b for a, b in quoted):
            found[offset] = _describe(character) or ""
    return found


def _suspects(token: Token) -> list[tuple[int, str]]:
    if token.text[-1] in "\"'":
        return []
    return [
        (token.start + at, character) for at, character in enumerate(token.text) if not character.isascii()
    ]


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
