"""Saving, loading and exporting trained models, and writing their predictions."""
