"""The model rules of every Odoo app are registered, and every guard that a rule references is implemented."""

import importlib
import pkgutil

from app import model_rules
from app.changes.guards.runner import METHOD_GUARDS, WRITE_GUARDS
from app.model_rules import FieldRules, MethodGuard, ModelRules, WriteGuard, get_field_rules, get_model_rules
from app.model_rules.registry import APP_RULES, MODEL_RULES

NON_APP_MODULES = {"conventions", "definitions", "registry", "restricted_buttons", "transitions"}


def test_every_app_module_is_registered():
    module_names = {module.name for module in pkgutil.iter_modules(model_rules.__path__)} - NON_APP_MODULES
    for name in module_names:
        assert importlib.import_module(f"app.model_rules.{name}").RULES in APP_RULES, name
    assert len(module_names) == len(APP_RULES)


def test_no_app_overwrites_entry_of_another_app():
    for attribute in ("models", "undeclared_copies", "irreversible_writes", "context_key_models"):
        keys = [key for app_rules in APP_RULES for key in getattr(app_rules, attribute)]
        assert len(keys) == len(set(keys)), attribute


def test_every_write_guard_is_implemented_and_used():
    used_guards = {guard for rules in MODEL_RULES.values() for guard in rules.write_guards}
    assert set(WriteGuard) == WRITE_GUARDS.keys() == used_guards


def test_every_method_guard_is_implemented_and_used():
    used_guards = {guard for rules in MODEL_RULES.values() for guard in rules.method_guards.values()}
    assert set(MethodGuard) == METHOD_GUARDS.keys() == used_guards


def test_lookup_returns_declared_rules():
    assert get_model_rules("stock.quant").save_context == {"inventory_mode": True}
    assert get_field_rules("stock.lot", "name").consumes_sequence


def test_lookup_returns_defaults_for_undeclared_model_or_field():
    assert get_model_rules("x_custom") == ModelRules()
    assert get_field_rules("x_custom", "name") == get_field_rules("stock.quant", "x_custom") == FieldRules()


def test_wizard_openers_are_looked_up_by_wizard_and_by_method():
    rules = get_model_rules("sale.order")
    assert model_rules.get_wizard_openers("sale.order.cancel") == ["sale.order:action_cancel"]
    assert rules.wizard_buttons == {
        "action_open_discount_wizard": "sale.order.discount",
        "action_quotation_send": "mail.compose.message",
    }
    assert rules.wizard_only_buttons == ("action_quotation_send", "action_open_discount_wizard")
