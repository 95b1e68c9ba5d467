"""Exact copies of file trees: survey, rsync passes and verification."""
