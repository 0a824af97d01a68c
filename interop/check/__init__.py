"""A DLPack conformance suite for any library."""
