"""`testbed reproduce`: the paper's figures 5, 6 and 7, redrawn from runs of the pipeline."""
