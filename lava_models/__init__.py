"""The encoder and decoder as Lava processes."""
