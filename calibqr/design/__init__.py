"""A formula fixed by its training rows, which turns any rows into features and a response."""
