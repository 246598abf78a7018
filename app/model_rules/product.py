"""Rules for products, their variants and pricelists."""

from app.model_rules.definitions import AppRules, ArchiveCascade, FieldRules, ModelRules

RULES = AppRules(
    models={
        "product.template": ModelRules(
            label="Products",
            is_excluded_from_find=True,  # The variant has the internal reference and the barcode.
            archive_cascade=ArchiveCascade("product.product", "product_tmpl_id"),
        ),
        "product.product": ModelRules(
            label="Product variants",
            # A variant's sales price is the template's price plus an extra, so a write changes the template.
            fields={"lst_price": FieldRules(is_shared_by_variants=True)},
            is_deleted_with_parent=True,
        ),
        "product.pricelist.item": ModelRules(is_deleted_with_parent=True),
    },
    undeclared_copies={
        ("product.product:standard_price", "product.template:standard_price"): (
            "product.*:standard_price",
            "product.value:*value*",
            "product.value:*description",
            "product.product:*_cost",
            "product.product:*margin*",
            "product.product:total_value",
            "product.product:value_svl",
            "stock.*:*cost",
            "stock.*:*value",
            "stock.*:value_*",
            "stock.lot:standard_price",
            "stock.move:price_unit",
            "stock.valuation.layer*:description",
            "stock.avco.report:description",
            "sale.*:margin*",
            "sale.order.line:purchase_price",
            "*pos.order*:margin*",
            "pos.order.line:total_cost",
            "account.invoice.report:price_margin",
            "account.invoice.report:inventory_value",
        ),
    },
    irreversible_writes={
        "It created or deleted product variants.": (
            "product.*:write:attribute_line_ids",
            "product.template.attribute.line:*",
        ),
    },
)
