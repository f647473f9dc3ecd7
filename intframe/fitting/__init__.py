"""From validated rows to a fitted model: basis, tuning, the solve, calibration."""
