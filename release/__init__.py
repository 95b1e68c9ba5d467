"""Builds what is handed to users: the zipapp and the Debian package."""
