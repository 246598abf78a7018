"""Guards that detect field values and method calls with security-sensitive side effects in Odoo.

A guard reports side effects and field restrictions, which the policy then authorizes. `runner` runs the guards.
"""
