"""Callbacks that every scoring task brings with it."""
