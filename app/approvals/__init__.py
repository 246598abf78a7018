"""Human approval of changes: enforcement, the summary on the approval page, and stored approval requests."""
