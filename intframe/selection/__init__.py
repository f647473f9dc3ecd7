"""The choices that come before the final solve: which rows to hold out, the basis, and the penalties."""
