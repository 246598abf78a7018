"""The positional parameter names of the standard ORM methods in Odoo 19, for calls through JSON-2."""

# Methods that are called on a model.
MODEL_METHOD_PARAMETERS = {
    "check_access_rights": ("operation", "raise_exception"),
    "check_object_reference": ("module", "xml_id", "raise_on_access_error"),
    "context_get": (),
    "create": ("vals_list",),
    "default_get": ("fields",),
    "fields_get": ("allfields", "attributes"),
    "formatted_read_group": ("domain", "groupby", "aggregates", "having", "offset", "limit", "order"),
    "get_available_models": (),
    "get_installed": (),
    "get_views": ("views", "options"),
    "load": ("fields", "data"),
    "name_create": ("name",),
    "name_search": ("name", "domain", "operator", "limit"),
    "read_group": ("domain", "fields", "groupby", "offset", "limit", "orderby", "lazy"),
    "search": ("domain", "offset", "limit", "order"),
    "search_count": ("domain", "limit"),
    "search_read": ("domain", "fields", "offset", "limit", "order"),
    "web_search_read": ("domain", "specification", "offset", "limit", "order", "count_limit"),
}

# Methods that are called on records, and take their `ids` as an additional first argument.
RECORD_METHOD_PARAMETERS = {
    "action_archive": (),
    "action_unarchive": (),
    "copy": ("default",),
    "exists": (),
    "get_base_url": (),
    "get_metadata": (),
    "has_access": ("operation",),
    "has_group": ("group_ext_id",),
    "name_get": (),
    "onchange": ("values", "field_names", "fields_spec"),
    "read": ("fields", "load"),
    "toggle_active": (),
    "unlink": (),
    "web_save_multi": ("vals_list", "specification"),
    "write": ("vals",),
}


def get_parameter_names(method: str) -> tuple[str, ...] | None:
    """Return the positional parameter names of `method`, including `ids`, or None for a non-standard method."""
    if method in RECORD_METHOD_PARAMETERS:
        return ("ids", *RECORD_METHOD_PARAMETERS[method])
    return MODEL_METHOD_PARAMETERS.get(method)
