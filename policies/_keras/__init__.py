"""How a Keras model is compiled and run as a policy."""
