"""The Write tab: a spec editor with diagnostics, completion and hover help."""
