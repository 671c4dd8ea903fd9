"""CLEAR (Azizi, Bodik, Heiss and Yu): noise and model uncertainty, calibrated together."""
