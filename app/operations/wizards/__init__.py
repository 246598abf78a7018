"""Odoo's wizards: their stored state, their forms, and their description for the caller."""
