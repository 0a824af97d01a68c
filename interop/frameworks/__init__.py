"""One small file for each framework: what it needs, how to read it, how to hand it a View."""
