"""Conversion of values between the caller's formats and Odoo's, and resolution of record names to ids."""
