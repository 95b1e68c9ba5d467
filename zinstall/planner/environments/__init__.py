"""Boot environments: their names, their files' contents, and their words."""
