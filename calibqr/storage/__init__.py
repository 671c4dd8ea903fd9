"""The saved file: its container, its codecs, and the migrations of older formats."""
