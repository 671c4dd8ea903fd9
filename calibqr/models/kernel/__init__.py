"""The compiled library: its C source, and how it is built, loaded and called."""
