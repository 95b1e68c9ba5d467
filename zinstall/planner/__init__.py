"""Decides what to do from a Machine and Answers, without any I/O."""
