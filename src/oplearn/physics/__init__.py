"""Finite differences for writing an equation's residual, and the residuals of built-in problems."""

from oplearn.physics.differences import diffusion, divergence, gradient, laplacian
from oplearn.physics.equations import residual_of

__all__ = ["diffusion", "divergence", "gradient", "laplacian", "residual_of"]
