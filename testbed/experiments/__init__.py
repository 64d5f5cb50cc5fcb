"""The experiments of the paper's section VI: schemes, calibrated again and again where the truth is known."""
