"""Graph neural networks, and the perceptron that they are compared with."""
