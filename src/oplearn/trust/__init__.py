"""Priors, out-of-distribution checks and prediction intervals, on scaled batches."""
