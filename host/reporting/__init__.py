"""A finished run's evidence, figures and page."""
