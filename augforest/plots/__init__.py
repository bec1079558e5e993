"""Pictures of policies and reports. They need the extra `plot`."""
