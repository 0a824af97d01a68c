"""Hand any tensor to any framework."""
