"""What the workflows that set up a disk share."""
