"""What users hold: objects that keep records and delegate."""
