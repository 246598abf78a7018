{  # noqa: B018
    "name": "Sandbox passwords",
    "summary": "Weak and quick password hashes, since the tests sign in hundreds of times. Never for real data.",
    "depends": ["base"],
    "license": "Other OSI approved licence",
}
