"""The lazy array, under the name by which the readers import it."""

from oplearn.data.lazy import Box, LazyArray, Shape, box_shape, concatenate, full_box, held

Stored = LazyArray

__all__ = ["Box", "Shape", "Stored", "box_shape", "concatenate", "full_box", "held"]
