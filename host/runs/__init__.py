"""A run's folder and its stored records."""
