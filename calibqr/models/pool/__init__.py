"""The learners that compete with the network, and the blends of them all."""
