"""The primal-dual interior-point method, on the rows that screening has kept."""
