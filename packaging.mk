.PHONY: check-install

# For example: make check-install STEPS=arm64
check-install:
	ci/check_install.sh $(STEPS)
