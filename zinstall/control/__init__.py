"""What a front end can do. The wizard and the commands both call it."""
