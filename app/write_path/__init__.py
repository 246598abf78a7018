"""The entry points of every write: `plan_change` builds a `Change`, and `apply_change` sends it to Odoo."""
