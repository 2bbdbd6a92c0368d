"""Errors, atomic files, progress and checks of arguments."""
