"""Rules for the CRM app: leads, and the lead merge and conversion wizards."""

from app.model_rules.definitions import AppRules, FieldRules, MethodGuard, ModelRules

RULES = AppRules(
    models={
        "crm.lead": ModelRules(
            label="Leads and opportunities",
            fields={
                "zip": FieldRules(has_trivial_onchange=True),
                "phone": FieldRules(has_trivial_onchange=True),
                "mobile": FieldRules(has_trivial_onchange=True),
            },
            context_default_fields=("type",),
            method_guards={"merge_opportunity": MethodGuard.LEAD_MERGE},
        ),
        "crm.merge.opportunity": ModelRules(method_guards={"action_merge": MethodGuard.LEAD_MERGE_WIZARD}),
        "crm.lead2opportunity.partner": ModelRules(
            method_guards={"*": MethodGuard.LEAD_CONVERSION_WIZARD},
            wizard_hint='To merge nothing, give the `values` {"name": "convert"}.',
        ),
        "crm.lead2opportunity.partner.mass": ModelRules(method_guards={"*": MethodGuard.LEAD_MASS_CONVERSION_WIZARD}),
    },
    undeclared_copies={("crm.lead:phone",): ("*:phone_mobile_search",)},
    non_cascading_relations=("crm.*:*",),
)
