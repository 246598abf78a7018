{  # noqa: B018
    "name": "Sandbox rental",
    "summary": "A custom app whose form does work that its model does not, for the tests",
    "depends": ["base"],
    "data": ["ir.model.access.csv", "views.xml"],
    "license": "Other OSI approved licence",
}
