"""Models that predict what a configuration will cost. `base.Surrogate` is what racing needs of one."""
