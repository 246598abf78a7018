"""Inspection of a file, and of every file nested in it, for the tokens in Odoo's URLs."""
