# What is shipped, and its test in a real cluster. Included by the Makefile.

VERSION := $(shell sed -n '/^version = /{s/.*"\(.*\)"/\1/p;q;}' Cargo.toml)
IMAGE ?= localhost/shturval-operator:$(VERSION)
IMAGE_ARCHIVE ?= dist/shturval-operator-$(VERSION)-image.tar
# BINARY names a binary to ship in place of a release build.
SHIPPED := $(or $(BINARY),target/release/shturval-operator)
SHIPPED_BUILD := $(if $(BINARY),,release)

.PHONY: image dist e2e

image: $(SHIPPED_BUILD)
	bash scripts/image.sh '$(SHIPPED)' '$(IMAGE)' '$(IMAGE_ARCHIVE)'

dist: $(SHIPPED_BUILD)
	bash scripts/dist.sh '$(SHIPPED)' dist

# Tests the image that `make image` built, on the kubeconfig's cluster. tests/e2e/run.sh lists the E2E_ variables.
e2e:
	IMAGE='$(IMAGE)' IMAGE_ARCHIVE='$(IMAGE_ARCHIVE)' bash tests/e2e/run.sh
