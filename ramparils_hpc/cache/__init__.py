"""Results that are shared between tuning runs."""
