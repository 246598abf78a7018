"""The form engine: runs Odoo's onchanges on the caller's values, and adds the values that a form view would save."""
