"""From a recipe and clips to fits, and from the fits to a detector."""

from asd.recipes.training import train

__all__ = ["train"]
