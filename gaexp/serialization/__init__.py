"""Serializable records, their encoding without pickle, and code hashes."""
