# The long runs at the boundary: random descriptors under sanitizers, and a million exchanges.
DESCRIPTORS ?= 1000000
SEED ?= 0
EXCHANGES ?= 1000000

SANITIZED := build/sanitized
SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=all

.PHONY: sanitized fuzz soak

# Python's own flags make signed overflow wrap, which would hide it.
sanitized: build
	CFLAGS="-O1 -fno-wrapv -fstrict-overflow $(SANITIZERS)" LDFLAGS="$(SANITIZERS)" \
	$(BIN)/python setup.py --quiet build --build-base $(SANITIZED) --build-lib $(SANITIZED)/lib

fuzz: sanitized
	PYTHONPATH=$(SANITIZED)/lib PYTHONMALLOC=malloc \
	LD_PRELOAD=$$($(CC) -print-file-name=libasan.so) \
	ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1:abort_on_error=1:malloc_context_size=0 \
	UBSAN_OPTIONS=abort_on_error=1 \
	$(BIN)/python ci/fuzz --descriptors $(DESCRIPTORS) --seed $(SEED) --sanitized

soak: build
	INTEROP_TEST_EXCHANGES=$(EXCHANGES) $(BIN)/pytest --durations 0 tests/boundary/test_leaks.py
