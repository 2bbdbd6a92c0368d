"""Runs the user's solver in a loop: `oplearn.drive`."""
