"""The authors' results (Azizi, Bodik, Heiss and Yu; Unco3892/clear, June 2025), not reruns."""

import pandas as pd

# Means over ten seeds, at 95% coverage.
BENCHMARK = pd.DataFrame.from_dict(
    {
        "ailerons": [9.217e-6, 1.004e-5, 1.010e-5, 0.195, 0.217, 0.209],
        "airfoil": [0.1090, 0.1175, 0.1834, 0.203, 0.211, 0.356],
        "ca_housing": [2762, 3197, 4820, 0.336, 0.354, 0.760],
        "computer": [0.1472, 22.64, 0.1506, 0.091, 0.112, 0.099],
        "concrete": [0.3378, 0.3271, 0.5461, 0.246, 0.241, 0.421],
        "elevators": [1.467e-4, 1.735e-4, 1.419e-4, 0.155, 0.177, 0.143],
        "energy": [0.03082, 0.03823, 0.1025, 0.046, 0.057, 0.196],
        "insurance": [347.0, 581.6, 366.8, 0.306, 0.530, 0.281],
        "kin8nm": [0.007218, 0.007584, 0.009503, 0.354, 0.371, 0.482],
        "miami_housing": [3921, 4185, 5090, 0.084, 0.098, 0.106],
        "parkinsons": [0.1779, 0.2243, 0.2038, 0.226, 0.316, 0.321],
        "power": [0.2124, 0.2214, 0.2276, 0.173, 0.182, 0.197],
        "sulfur": [0.002016, 0.002328, 0.002150, 0.109, 0.128, 0.111],
    },
    orient="index",
    columns=pd.MultiIndex.from_product([["QL", "NCIW"], ["CLEAR", "PCS", "CQR"]]),
)

# At 90% coverage, by the number of predictors and the method.
AMES = pd.DataFrame.from_dict(
    {
        ("2", "PCS"): [107_880, 3818, 0.213, 0.872],
        ("2", "CQR"): [104_741, 3448, 0.186, 0.898],
        ("2", "CLEAR"): [95_177, 3131, 0.171, 0.891],
        ("all", "PCS"): [57_594, 1922, 0.105, 0.893],
        ("all", "CQR"): [62_398, 2194, 0.117, 0.879],
        ("all", "CLEAR"): [55_910, 1923, 0.103, 0.882],
    },
    orient="index",
    columns=["width", "QL", "NCIW", "coverage"],
)
