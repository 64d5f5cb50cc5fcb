"""Networks that were trained elsewhere: NIR graphs, and torch modules."""
