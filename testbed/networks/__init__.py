"""The encoder, hypernetwork and decoder: their file, integer engine and training."""
