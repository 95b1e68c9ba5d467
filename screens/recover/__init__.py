"""The pages that open, repair and close a pool from another machine."""
