"""Device and precision policy, optimizers, schedules and shared layers."""
