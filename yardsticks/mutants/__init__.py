"""Faults that nobody chose: a plain tiled kernel whose source is changed one token at a time."""
