"""What is passed on to other people, without anything private."""
