"""Access to rows: the row filter on reads from Odoo, and redaction of output."""
