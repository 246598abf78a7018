"""The rules of one role, and the authorization checks that evaluate them."""

from collections.abc import Iterable, Mapping
from functools import lru_cache

from pydantic import BaseModel, ConfigDict, Field

from app.errors import ForbiddenError, InvalidInputError, truncate_repr
from app.policy import defaults
from app.policy.syntax import (
    OPERATIONS,
    READ_OPERATIONS,
    WITHOUT_UNDO_ACTION,
    AskRule,
    FieldRule,
    OpenRule,
    ResolvedRule,
    Rule,
    matches_any_glob,
)

__all__ = ["READ_OPERATIONS", "Policy", "add_resolved_rules", "matches_any_glob"]

MAX_TARGET_LENGTH = 300
MAX_APPROVABLE_RECORDS = 10_000
STOCK_CONTEXT_KEYS = ("to_date", "location", "warehouse", "warehouse_id", "skip_sms")
DEFAULT_CONTEXT_KEYS = ("lang", "tz", "allowed_company_ids", "active_test", *STOCK_CONTEXT_KEYS)


class Policy(BaseModel):
    """The rules of one role. Each field is a key of `[roles.NAME]` in the policy file.

    A rule has the form `model:action`, with `*` as a wildcard. An action is one of `OPERATIONS`, a method name or
    a button's label. A label takes effect through `add_resolved_rules`.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str = "default"
    read_only: bool = False
    allow: tuple[Rule, ...] = ("*:*",)
    deny: tuple[Rule, ...] = ()
    ask: tuple[AskRule, ...] = ()
    approvers: tuple[str, ...] = ()
    open: tuple[OpenRule, ...] = ()
    hidden_fields: tuple[FieldRule, ...] = ()
    open_fields: tuple[FieldRule, ...] = ()
    context_keys: tuple[str, ...] = ()
    companies: tuple[int, ...] = ()
    max_records: int = Field(100, ge=1)

    def check_action(self, model: str, action: str) -> None:
        """Raise `ForbiddenError` if `action` on `model` is denied."""
        if len(model) + len(action) > MAX_TARGET_LENGTH:  # Bounds the key size in the cache of `_get_denial_message`.
            raise InvalidInputError(
                f"{truncate_repr(model)} and {truncate_repr(action)} are too long for a model and a method."
            )
        if denial := _get_denial_message(self, model, action):
            raise ForbiddenError(denial)

    def check_arbitrary_method(self, model: str, method: str) -> None:
        """Raise `ForbiddenError` if the arguments of `method` can't be checked, and no exact `open` rule allows it."""
        is_unchecked = matches_any_glob(defaults.UNCHECKED_METHODS, method) and method not in defaults.MESSAGE_METHODS
        if is_unchecked and not self.has_exact_open_rule(model, method):
            hint = self.format_resolution_hint(f'add "{model}:{method}" to `open`')
            raise ForbiddenError(
                f"{method} is closed by the rule on generic methods whose arguments can't be checked. "
                f"The tools for reading, writing, messages, activities, import and export cover its uses. {hint}"
            )

    def check_server_action(self, model: str, action_id: str, external_id: str) -> None:
        """Raise `ForbiddenError` if the server action (an entry of the Action menu) could bypass a rule.

        The service can't read a server action's code, which often calls one of the model's button methods.
        """
        rule = _find_matching_rule(defaults.DENIED_METHODS, external_id)
        if self.has_exact_open_rule(model, action_id) or (not rule and self.has_open_rule(model, action_id)):
            return
        if not rule and (method_glob := self._find_restricted_method(model, action_id)):
            rule = f"{model}:{method_glob}, which it might run"
        if rule:
            hint = self.format_resolution_hint(f'add "{model}:{action_id}" to `open`')
            raise ForbiddenError(f"This entry of the Action menu is closed by the rule on {rule}. {hint}")

    def _find_restricted_method(self, model: str, action_id: str) -> str | None:
        """Return the method glob of the first `deny` or `ask` rule on `model` that `action_id` could bypass."""
        needs_approval = matches_any_glob(self.ask, f"{model}:{action_id}")
        for rule in self.deny if needs_approval else (*self.deny, *self.ask):
            model_glob, _, action_glob = rule.partition(":")
            if matches_any_glob((model_glob,), model) and action_glob not in OPERATIONS:
                return action_glob
        return None

    def check_role_rules(self, model: str, action: str) -> None:
        """Raise `ForbiddenError` if the role's `allow` or `deny` rules deny `action`. The defaults are not checked."""
        if denial := _get_role_denial_message(self, f"{model}:{action}"):
            raise ForbiddenError(denial)

    def check_deny_rules(self, model: str, action: str) -> None:
        """Raise `ForbiddenError` if a `deny` rule matches `action` on `model`."""
        if matches_any_glob(self.deny, f"{model}:{action}"):
            self.check_role_rules(model, action)

    def is_action_allowed(self, model: str, action: str) -> bool:
        """Return whether `action` on `model` is allowed."""
        return not _get_denial_message(self, model, action)

    def has_open_rule(self, model: str, action: str) -> bool:
        """Return whether an `open` rule exempts `action` on `model` from the default policy.

        A method or a model that exposes secrets or code must be named without a wildcard.
        """
        if not self.open:
            return False
        if _find_method_rule(model, action):
            return self.has_exact_open_rule(model, action)
        if _is_sensitive_model(model) and action != WITHOUT_UNDO_ACTION:
            return self.has_exact_model_open_rule(model, action)
        return matches_any_glob(self.open, f"{model}:{action}")

    def has_exact_model_open_rule(self, model: str, action: str) -> bool:
        """Return whether an `open` rule matches `action`, and names `model` without a wildcard."""
        return "*" not in model and model in self.get_model_globs(self.open, action)

    def has_exact_open_rule(self, model: str, method: str) -> bool:
        """Return whether `open` lists `model:method` literally. A wildcard never allows an uncheckable method."""
        return f"{model}:{method}" in self.open

    def has_open_field_rule(self, model: str, field: str) -> bool:
        """Return whether an `open_fields` rule exempts `field` from the default policy.

        A field that the default policy denies must be named without a wildcard.
        """
        if not matches_any_glob(self.open_fields, f"{model}:{field}"):
            return False
        is_denied = _is_secret_field(model, field) or _find_matching_rule(
            defaults.UNWRITABLE_FIELDS, f"{model}:{field}"
        )
        return not is_denied or self.has_exact_open_field_rule(model, field)

    def has_exact_open_field_rule(self, model: str, field: str) -> bool:
        """Return whether `open_fields` lists `model:field` literally."""
        return f"{model}:{field}" in self.open_fields

    @property
    def redacts_link_tokens(self) -> bool:
        """Whether the access tokens in Odoo's URLs are redacted from all text."""
        return not self.has_open_field_rule("mail.message", "access_token")

    def is_field_hidden(self, model: str, field: str) -> bool:
        """Return whether a `hidden_fields` rule matches `field` on `model`."""
        return matches_any_glob(self.hidden_fields, f"{model}:{field}")

    def is_field_hidden_on_any_model(self, field: str) -> bool:
        """Return whether a `hidden_fields` rule matches the name `field`, whatever its model."""
        return matches_any_glob(tuple(rule.partition(":")[2] for rule in self.hidden_fields), field)

    def is_field_secret(self, model: str, field: str) -> bool:
        """Return whether `field` is a secret by default, and `open_fields` doesn't list it."""
        return _is_secret_field(model, field) and not self.has_exact_open_field_rule(model, field)

    def check_field_write(self, model: str, field: str) -> None:
        """Raise `ForbiddenError` if writing `field` on `model` is denied."""
        if rule := _find_matching_rule(defaults.UNWRITABLE_FIELDS, f"{model}:{field}"):
            self.require_open_field(model, field, rule)

    def is_field_write_allowed(self, model: str, field: str) -> bool:
        """Return whether `check_field_write` would pass."""
        rule = _find_matching_rule(defaults.UNWRITABLE_FIELDS, f"{model}:{field}")
        return not rule or self.has_open_field_rule(model, field)

    def require_open_field(self, model: str, field: str, rule: str) -> None:
        """Raise `ForbiddenError`, citing `rule`, unless `open_fields` lists `field` without a wildcard."""
        if not self.has_exact_open_field_rule(model, field):
            raise ForbiddenError(self.format_field_denial(model, field, rule))

    def format_field_denial(self, model: str, field: str, rule: str) -> str:
        """Return the error message for a `field` that `rule` denies."""
        hint = self.format_resolution_hint(f'add "{model}:{field}" to `open_fields`')
        return f"{model}.{field} is closed by the rule on {rule}. {hint}"

    def check_context_keys(self, keys: Iterable[str]) -> None:
        """Raise `ForbiddenError` if one of `keys` is in neither `DEFAULT_CONTEXT_KEYS` nor `context_keys`."""
        allowed_keys = (*DEFAULT_CONTEXT_KEYS, *self.context_keys)
        for key in keys:
            if key not in allowed_keys:
                hint = self.format_resolution_hint("add it to `context_keys`")
                raise ForbiddenError(
                    f"The context key {truncate_repr(key)} is closed. Open keys: {', '.join(allowed_keys)}. {hint}"
                )

    def check_companies(self, ids: Iterable[int]) -> None:
        """Raise `ForbiddenError` if `companies` is set and doesn't include all of `ids`."""
        if self.companies and not set(ids) <= set(self.companies):
            hint = self.format_resolution_hint("change `companies`")
            raise ForbiddenError(f"That company is closed to this caller. {hint}")

    @property
    def max_records_with_approval(self) -> int:
        """The maximum record count of one approved call. An approver can't review a larger change."""
        return max(self.max_records, MAX_APPROVABLE_RECORDS)

    def check_record_count(self, record_count: int) -> None:
        """Raise `ForbiddenError` if `record_count` exceeds `max_records_with_approval`."""
        if record_count > self.max_records_with_approval:
            hint = self.format_resolution_hint("raise `max_records`")
            raise ForbiddenError(
                f"Even with approval, one call may change or delete at most {self.max_records_with_approval:,} "
                f"records, and this one affects {record_count:,}. Split it. {hint}"
            )

    def get_model_globs(self, rules: Iterable[str], action: str) -> list[str]:
        """Return the model glob of each of `rules` whose action glob matches `action`."""
        split_rules = (rule.split(":", 1) for rule in rules)
        return [model_glob for model_glob, action_glob in split_rules if matches_any_glob((action_glob,), action)]

    def format_resolution_hint(self, policy_edit: str) -> str:
        """Return a sentence that tells an operator where to make `policy_edit`."""
        return f"An operator can {policy_edit} under [roles.{self.name}] in MCP_POLICY_FILE."


@lru_cache(maxsize=1024)
def add_resolved_rules(policy: Policy, resolved_rules: frozenset[ResolvedRule]) -> Policy:
    """Return a copy of `policy` in which each of `resolved_rules` is appended to the rules of its key."""
    rules_by_key: dict[str, tuple[str, ...]] = {}
    for key, rule in sorted(resolved_rules):
        rules_by_key[key] = (*rules_by_key.get(key, getattr(policy, key)), rule)
    return policy.model_copy(update=rules_by_key)


def _is_secret_field(model: str, field: str) -> bool:
    has_secret_name = matches_any_glob(defaults.SECRET_FIELDS, field.lower())
    return has_secret_name or matches_any_glob(defaults.SECRET_MODEL_FIELDS, f"{model}:{field}")


def _is_sensitive_model(model: str) -> bool:
    """Return whether the default policy protects secrets, code or credentials in `model`."""
    rule = _find_matching_rule(defaults.UNREADABLE_MODELS, model)
    if not rule and model not in defaults.READ_ONLY_EXEMPT_MODELS:
        rule = _find_matching_rule(defaults.READ_ONLY_MODELS, model)
    is_sensitive = rule is not None and rule not in defaults.WILDCARD_OPENABLE_RULES
    return is_sensitive and not matches_any_glob(defaults.WILDCARD_OPENABLE_MODELS, model)


def _find_method_rule(model: str, method: str) -> str | None:
    rule = _find_matching_rule(defaults.DENIED_METHODS, method)
    return rule or _find_matching_rule(defaults.DENIED_MODEL_METHODS, f"{model}:{method}")


def _find_matching_rule(rules: Mapping[str, tuple[str, ...]], text: str) -> str | None:
    return next((rule for rule, globs in rules.items() if matches_any_glob(globs, text)), None)


@lru_cache(maxsize=8192)
def _get_denial_message(policy: Policy, model: str, action: str) -> str | None:
    """Return the reason why `policy` denies `action` on `model`, or None if the action is allowed."""
    target = f"{model}:{action}"
    if policy.read_only and action not in READ_OPERATIONS:
        hint = policy.format_resolution_hint("unset MCP_READ_ONLY, or change `read_only`")
        return f"This caller is read-only, so {target} is refused. {hint}"
    if denial := _get_role_denial_message(policy, target):
        return denial
    if (rule := _find_default_rule(policy, model, action)) and not policy.has_open_rule(model, action):
        hint = policy.format_resolution_hint(f'add "{target}" to `open`')
        return f"{target} is closed by the rule on {rule}. {hint}"
    return None


def _find_default_rule(policy: Policy, model: str, action: str) -> str | None:
    """Return the name of the first default rule that denies `action` on `model`."""
    rule = _find_matching_rule(defaults.UNREADABLE_MODELS, model) or _find_method_rule(model, action)
    if not rule and action not in READ_OPERATIONS and model not in defaults.READ_ONLY_EXEMPT_MODELS:
        rule = _find_matching_rule(defaults.READ_ONLY_MODELS, model)
    if not rule and policy.hidden_fields and (action == "report" or model == "mail.tracking.value"):
        rule = "hidden fields, which it may show"
    return rule


def _get_role_denial_message(policy: Policy, target: str) -> str | None:
    if matches_any_glob(policy.deny, target):
        return f"The role {policy.name} denies {target}. {policy.format_resolution_hint('remove it from `deny`')}"
    if not matches_any_glob(policy.allow, target):
        return f"The role {policy.name} does not allow {target}. {policy.format_resolution_hint('add it to `allow`')}"
    return None
