"""Rules for the Inventory app: transfers, moves, stock on hand, lots and reordering rules."""

from app.model_rules.definitions import (
    AppRules,
    ConfirmationRule,
    EditView,
    FieldRules,
    ModelRules,
    SetupDialogRule,
    UnusedReferenceRule,
    WizardButton,
)

VALIDATION_WIZARDS = ("stock.backorder.confirmation", "stock.immediate.transfer")

# Odoo sets these fields only for a confirmed transfer, or computes them from the transfer's moves.
DRAFT_TRANSFER_REFERENCE_RULE = UnusedReferenceRule(
    ("stock.scrap:picking_id", "purchase.order:picking_ids", "product.value:move_id"), (["state", "=", "draft"],)
)

RULES = AppRules(
    models={
        "stock.picking": ModelRules(
            label="Deliveries and receipts",
            context_default_fields=("picking_type_id",),
            unused_reference_rules=(
                DRAFT_TRANSFER_REFERENCE_RULE,
                UnusedReferenceRule(("stock.move:picking_id",)),  # A move has the company of its transfer.
            ),
            # Odoo logs no change of `state` for a transfer that it creates and confirms in one transaction.
            confirmation_rule=ConfirmationRule(evidence_fields=("sale_id", "purchase_id", "backorder_id")),
            # `skip_sms` skips both the dialog and the text message to the customer.
            setup_prompts={"button_validate": SetupDialogRule("company_id.has_received_warning_stock_sms", "skip_sms")},
            wizard_openers=(WizardButton("button_validate", VALIDATION_WIZARDS, only_opens_wizard=False),),
            creates_only_documents=True,
        ),
        "stock.quant": ModelRules(
            label="Stock on hand",
            identifying_fields=("product_id", "lot_id"),
            is_excluded_from_find=True,
            fields={
                "quantity": FieldRules(
                    write_hint="Give the count as inventory_quantity, and then press action_apply_inventory."
                ),
                "reserved_quantity": FieldRules(write_hint="Reserve stock through its transfer."),
                # Odoo 14 reports this domain only if the context key `inventory_mode` is set.
                "lot_id": FieldRules(form_domain="[('product_id', '=', product_id)]"),
            },
            edit_view=EditView(
                "list", ("stock.view_stock_quant_tree_inventory_editable", "stock.view_stock_quant_tree_editable")
            ),
            # Odoo needs `inventory_mode` to apply a counted quantity to the stock on hand, through a stock move.
            save_context={"inventory_mode": True},
        ),
        "stock.scrap": ModelRules(
            identifying_fields=("product_id", "scrap_qty"),
            wizard_openers=(
                WizardButton("action_validate", ("stock.warn.insufficient.qty.scrap",), only_opens_wizard=False),
            ),
        ),
        "stock.move": ModelRules(
            # On save, Odoo rejects the `product_qty` value that `onchange` returns.
            fields={"product_qty": FieldRules(is_computed_on_save=True)},
            edit_view=EditView("form", ("stock.view_stock_move_operations",)),
            volatile_lines_field="move_line_ids",  # Lowering the quantity deletes lines, with their lots.
            unused_reference_rules=(DRAFT_TRANSFER_REFERENCE_RULE,),
        ),
        "stock.move.line": ModelRules(edit_view=EditView("list", ("stock.view_stock_move_line_operation_tree",))),
        "stock.lot": ModelRules(fields={"name": FieldRules(consumes_sequence=True)}),
        "stock.package": ModelRules(fields={"name": FieldRules(consumes_sequence=True)}),
        "stock.warehouse.orderpoint": ModelRules(
            unlisted_documents={"purchase.order": "order_line.orderpoint_id", "mrp.production": "orderpoint_id"}
        ),
    },
    non_cascading_relations=("stock.picking:stock.picking", "stock.move:stock.scrap", "stock.move:account.move"),
    irreversible_writes={"To correct a stock count, enter a new count.": ("stock.quant:*",)},
    # Odoo returns quantities even for a location or warehouse that doesn't exist.
    context_key_models={
        "location": "stock.location",
        "warehouse": "stock.warehouse",
        "warehouse_id": "stock.warehouse",
    },
)
