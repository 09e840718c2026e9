"""An audit's compiled work on every row. Only a running audit imports it, and with it Numba."""
