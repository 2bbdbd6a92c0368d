"""From a data set to files."""
