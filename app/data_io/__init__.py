"""Import, export, reports and attachments. Files are transferred by URL, outside the LLM's context."""
