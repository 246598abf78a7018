"""The authorization rules that restrict a caller, in addition to the access rights of its Odoo user."""

from app.policy.file import PolicyFile, load_policy_file
from app.policy.rules import Policy

__all__ = ["Policy", "PolicyFile", "load_policy_file"]
