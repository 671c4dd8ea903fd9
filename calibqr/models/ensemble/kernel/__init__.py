"""The ensemble's training step and forward pass, compiled for the CPU."""
