"""Running trainings as trials: in workers, within a budget, and with checkpoints."""
