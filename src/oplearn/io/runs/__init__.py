"""From many files to one series of samples."""
