"""Judges the pools and systems that are recovered, whoever made them."""
