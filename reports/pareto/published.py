"""Figures printed in the CGQR paper, for 8×256 networks. It calls the pinball objective CGQR."""

import pandas as pd

_OBJECTIVES = ["pinball", "cali", "interval", "maqr", "calipso", "qrt"]

# Table 1: means over 13 sets. GD and IGD are min-max scaled within each set.
OVERALL = pd.DataFrame(
    {
        "hv": [0.92, 0.82, 0.73, 0.51, 0.67, 0.78],
        "gd": [0.20, 0.35, 0.38, 0.59, 0.30, 0.63],
        "igd": [0.28, 0.35, 0.49, 0.62, 0.51, 0.49],
    },
    index=_OBJECTIVES,
)

# Appendix K: networks with two hidden layers of 64 units.
SMALL_NETWORKS_HV = pd.Series({"pinball": 0.91, "maqr": 0.65, "calipso": 0.66, "qrt": 0.59})

# Table 2.
HV = pd.DataFrame(
    {
        "yacht": [0.91, 0.89, 0.74, 0.58, 0.78, 0.85],
        "boston": [0.88, 0.68, 0.89, 0.39, 0.70, 0.78],
        "energy": [0.94, 0.75, 0.80, 0.44, 0.68, 0.97],
        "concrete": [0.95, 0.76, 0.74, 0.68, 0.76, 0.90],
        "wine": [0.86, 0.76, 0.74, 0.38, 0.60, 0.90],
        "kin8nm": [0.93, 0.81, 0.85, 0.48, 0.67, 0.81],
        "power": [0.97, 0.91, 0.59, 0.49, 0.39, 0.88],
        "naval": [0.96, 0.94, 0.75, 0.96, 0.96, 0.87],
        "protein": [0.98, 0.89, 0.54, 0.32, 0.33, 0.78],
        "diamonds": [0.95, 0.84, 0.57, 0.59, 0.65, 0.47],
    },
    index=_OBJECTIVES,
).T

# The median of the smallest feasible eps.
LEAST_EPS = {
    "yacht": 0.0252,
    "boston": 0.039,
    "energy": 0.0243,
    "concrete": 0.0255,
    "wine": 0.0248,
    "kin8nm": 0.0224,
    "power": 0.0084,
}
