"""The pages and widgets that every workflow builds on."""
