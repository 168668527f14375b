"""Backbones, which turn features of any length into one embedding."""
