"""Model metadata: fields, field paths, views, and the expressions in views."""
