"""What stands in the way of a conversion, or should be known before one."""
