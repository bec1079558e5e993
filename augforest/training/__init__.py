"""The one trainer, with its config, objectives and tasks."""
