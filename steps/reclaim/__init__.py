"""On a converted system: removing the old one, and growing the pool."""
