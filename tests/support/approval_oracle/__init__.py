"""Draws batches, approves them on the page, and compares each page with the changes in Odoo's database.

It imports nothing from the service. `effects` states what needs approval, and `page` what counts as displayed.
"""
