"""Finds the entries of the policy file that name nothing in Odoo, and so have no effect."""

from app.context.call_context import CallContext
from app.operations.policy_validation.accounts import check_companies, check_logins
from app.operations.policy_validation.actions import check_action_rule
from app.operations.policy_validation.fields import check_field_rule
from app.operations.policy_validation.findings import Finding, Problem
from app.policy import Policy, PolicyFile, defaults
from app.policy.syntax import ACTION_RULE_KEYS, matches_any_glob

__all__ = ["Finding", "Problem", "validate_policy_file"]

FIELD_RULE_KEYS = ("hidden_fields", "open_fields")


async def validate_policy_file(ctx: CallContext, policy_file: PolicyFile) -> list[Finding]:
    """Return the findings for every role, and for `[users]`. `ctx` must have the default policy."""
    findings = []
    for name, policy in policy_file.roles.items():
        findings += [Finding(f"roles.{name}.{key}", problem) for key, problem in await _check_role(ctx, policy)]
    return findings + [Finding("users", problem) for problem in await check_logins(ctx, list(policy_file.users))]


async def _check_role(ctx: CallContext, policy: Policy) -> list[tuple[str, Problem]]:
    problems = []
    for key in (*ACTION_RULE_KEYS, *FIELD_RULE_KEYS):
        check_rule = check_field_rule if key in FIELD_RULE_KEYS else check_action_rule
        problems += [
            (key, problem._replace(message=f'"{rule}": {problem.message}'))
            for rule in getattr(policy, key)
            if (problem := await check_rule(ctx, key, *rule.split(":", 1)))
        ]
    problems += [("ask", problem) for problem in _check_secret_reads(policy)]
    problems += [("approvers", problem) for problem in await check_logins(ctx, policy.approvers)]
    return problems + [("companies", problem) for problem in await check_companies(ctx, policy.companies)]


def _check_secret_reads(policy: Policy) -> list[Problem]:
    """Return a warning for each secret model that `open` makes readable, and that `ask` seems to protect."""
    return [
        Problem(f"Only changes wait for approval, so {model} is readable without it.", is_error=False)
        for model in policy.get_model_globs(policy.open, "read")
        if matches_any_glob(defaults.SECRET_MODELS, model)
        and matches_any_glob(policy.ask, f"{model}:read")
        and policy.is_action_allowed(model, "read")
    ]
