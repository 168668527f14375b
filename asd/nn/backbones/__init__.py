"""Backbones: features of any length to one embedding."""
