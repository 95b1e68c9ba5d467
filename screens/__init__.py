"""The terminal interface: shows state and collects answers."""
