.PHONY: bench bench-pytest

# For example: make bench ARGS='compact --sizes 64MiB --seed 7'
bench: build
	$(BIN)/python -m interop.bench --output bench-results $(ARGS)

bench-pytest: build
	$(BIN)/pytest tests/bench/test_entries.py $(ARGS)
