"""The work directory: layout, steps and packing."""
