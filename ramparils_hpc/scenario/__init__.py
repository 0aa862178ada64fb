"""What users write: the scenario, its instance lists and its starting configuration."""
