"""A Picture as plain data, its layout in pixels, and the matplotlib renderer."""
