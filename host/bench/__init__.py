"""Opening the radio and the NPU that a configuration names."""
