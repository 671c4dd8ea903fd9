"""Tests of calibration, and the findings that they give."""
