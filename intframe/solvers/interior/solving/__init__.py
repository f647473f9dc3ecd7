"""The interior-point method, on the rows whose largest piece is in doubt."""
