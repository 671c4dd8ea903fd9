"""From a formula and a data frame to the numbers that models see."""
