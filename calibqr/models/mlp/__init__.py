"""The CGQR paper's multilayer perceptron, with its rows, schedule and optimiser."""
