"""The syntax of a role's rules: `model:action` globs, in which the action may be a button's label."""

import re
from fnmatch import translate
from functools import lru_cache
from typing import Annotated, NamedTuple

from pydantic import AfterValidator, Field

READ_OPERATIONS = ("read", "export", "report")
OPERATIONS = (*READ_OPERATIONS, "create", "write", "unlink", "import")
WITHOUT_UNDO_ACTION = "without_undo"  # In `open`, it allows a change beyond the undo limits without approval.
ACTION_RULE_KEYS = ("allow", "deny", "ask", "open")

RULE_PATTERN = re.compile(r"(?P<model>[\w.*]+)(?::\s*(?P<action>\S.*))?")
METHOD_GLOB_PATTERN = re.compile(r"[a-z0-9*]+|[A-Za-z0-9*]*_[A-Za-z0-9_*]*")


class ResolvedRule(NamedTuple):
    """A `model:method` rule that stands for a label rule under `key`, which is one of `ACTION_RULE_KEYS`."""

    key: str
    rule: str


def matches_any_glob(globs: tuple[str, ...], text: str) -> bool:
    """Return whether `text` matches at least one of `globs`."""
    return bool(globs and _compile_globs(globs).match(text))


def is_label(action: str) -> bool:
    """Return whether a rule's `action` can only be a label, as `Confirm` and `create invoice` can."""
    return not METHOD_GLOB_PATTERN.fullmatch(action)


def can_be_label(action: str) -> bool:
    """Return whether a rule's `action` is a label, or one lowercase word that may be a label or a method name."""
    return is_label(action) or (action.isalpha() and action not in OPERATIONS)


def normalize_label(label: str) -> str:
    """Return `label` case-folded, with its whitespace collapsed."""
    return " ".join(label.casefold().split())


def matches_label(label_glob: str, label: str) -> bool:
    """Return whether `label` matches `label_glob` in any letter case. Only `*` is a wildcard."""
    glob = re.sub(r"[?[]", r"[\g<0>]", normalize_label(label_glob))
    return bool(label) and matches_any_glob((glob,), normalize_label(label))


@lru_cache(maxsize=1024)
def _compile_globs(globs: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(map(translate, globs)))


def _normalize_rule(rule: str) -> str:
    if not (match := RULE_PATTERN.fullmatch(rule.strip())):
        raise ValueError(f'{rule!r} is not a rule; write "model" or "model:action", such as "sale.order:Confirm"')
    return f"{match['model']}:{match['action'] or '*'}"


def _validate_ask_rule(rule: str) -> str:
    if rule.partition(":")[2] in READ_OPERATIONS:
        raise ValueError(f"only a change can require approval; to block {rule}, add it to `deny`")
    return rule


def _validate_open_rule(rule: str) -> str:
    if "*" in rule and is_label(rule.partition(":")[2]):
        raise ValueError(f"`open` takes a button's label only without a wildcard; replace the * in {rule}")
    return rule


Rule = Annotated[str, AfterValidator(_normalize_rule)]
AskRule = Annotated[Rule, AfterValidator(_validate_ask_rule)]
OpenRule = Annotated[Rule, AfterValidator(_validate_open_rule)]
FieldRule = Annotated[str, Field(pattern=r"^[\w.*]+:[\w*]+$")]
