"""The published study of frame levels, rerun on its books with the audit's own instruments."""
