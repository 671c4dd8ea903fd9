"""Checks of predictions against responses: tables and findings, with no drawing."""
