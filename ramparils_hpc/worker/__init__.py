"""Runs wrappers in its slots, within limits. It imports little, so that it starts fast."""
