"""A schema's regular expressions, compiled for an engine that has lookarounds and a time limit.

That engine unrolls counted repeats as it compiles, with no limit, so `(a{9999}){9999}` has to be
turned away beforehand. Only JSON Schema's own syntax is let through, since the engine's extensions
(comments, verbose mode, nested sets) could hide a repeat from the count.
"""

import re
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import regex


_TOKEN = re.compile(
    r"""
      (?P<flags> \A\(\?[is]+\) )
    | (?P<set> \[\^?+\]?+(?:\\.|[^\]\\])*+\] )
    | (?P<open> \( (?: \?(?:[is]*:|<?[=!]|P?<\w+>) | (?![?*]) ) )
    | (?P<close> \) )
    | (?P<repeat> [?*+] | \{(?=,?[0-9])(?P<least>[0-9]*)(?:,[0-9]*)?\} )
    | (?P<unknown> [(\[] )
    | \\ (?: [pP](?:\{[\w=]+\}|\w) | x\w{2} | u\w{4} | U\w{8} | [0-9]{1,3} | . )
    | .
    """,
    re.VERBOSE | re.DOTALL,
)
# In JSON Schema `$` is the very end, and a brace that starts no repeat is a plain brace.
_RESPELLED = {"$": r"\Z", "{": r"\{"}
_BRACKET_IN_SET = re.compile(r"(\\.)|(?<=.)\[", re.DOTALL)
# The first search for a run of literal text takes cubic time, which no limit interrupts. So runs
# are kept short by an assertion that always holds.
_BREAK, _BREAK_EVERY = r"(?!\A(?!\A))", 32


@dataclass(frozen=True, slots=True, eq=False)
class Pattern:
    source: str
    compiled: "regex.Pattern[str]" = field(repr=False)


def unrolled_size(source: str) -> int:
    """About how many nodes the compiled pattern has. Raises ValueError."""
    groups, last = [0], 0
    for token in _TOKEN.finditer(source):
        if token["unknown"]:
            raise ValueError(f"unclosed or unsupported {token[0]!r} at position {token.start()}")
        if token["open"]:
            groups.append(1)
            continue
        if token["repeat"]:
            copies = 1 if token[0] == "+" else int(token["least"] or 0)
            groups[-1] += last * copies
            last *= copies + 1
            continue
        last = groups.pop() if token["close"] and len(groups) > 1 else len(token[0])
        groups[-1] += last
    return sum(groups)


def compile_pattern(source: str) -> Pattern:
    """Check `unrolled_size` first. Raises ValueError."""
    import regex  # slow to import, and few schemas have a pattern

    pieces, run = [], 0
    for token in _TOKEN.finditer(source):
        run += 1
        if run > _BREAK_EVERY and not token["repeat"]:
            pieces.append(_BREAK)
            run = 0
        pieces.append(_respelled(token))
    try:
        return Pattern(source, regex.compile("".join(pieces), regex.VERSION0, cache_pattern=False))
    except regex.error as error:
        raise ValueError(str(error)) from None
    except RecursionError:
        raise ValueError("its groups are nested too deeply") from None


def _respelled(token: re.Match[str]) -> str:
    if token["set"]:
        return _BRACKET_IN_SET.sub(lambda found: found[1] or r"\[", token[0])
    return _RESPELLED.get(token[0], token[0])
