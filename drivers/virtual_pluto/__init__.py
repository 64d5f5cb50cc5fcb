"""An emulated ADALM-Pluto that unmodified libiio can open, on 127.0.0.1."""
