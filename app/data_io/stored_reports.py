"""Applies a role's `deny` rules on `report` to the PDFs that Odoo renders and stores, as when it prepares an email."""

from app.policy import Policy

# The PDF metadata that Odoo, its renderer, and the library with which it merges pages write.
RENDERER_MARKERS = (
    b"/Producer (Odoo)",
    b"/Creator (Odoo)",
    "wkhtmltopdf".encode("utf-16-be"),
    b"/Producer (PyPDF2)",
    b"/Producer (pypdf)",
)
# The attachments of these models may be a report of any model.
MAIL_MODELS = ("", "mail.compose.message", "mail.message", "mail.scheduled.message")


def check_stored_report(policy: Policy, owner_model: str, content: bytes) -> None:
    """Raise `ForbiddenError` if `content` is a PDF that Odoo rendered, and `deny` names the report of `owner_model`."""
    model_globs = [rule.removesuffix(":report") for rule in policy.deny if rule.endswith(":report")]
    if model_globs and content.startswith(b"%PDF") and any(marker in content for marker in RENDERER_MARKERS):
        policy.check_deny_rules(model_globs[0] if owner_model in MAIL_MODELS else owner_model, "report")
