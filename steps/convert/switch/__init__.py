"""Preparing a copy while everything runs, and moving over to it in one reboot."""
