# Short names for the common jobs; CMake does the work. See docs/contributing.md.

PRESET ?= release
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
BUILD = build/$(PRESET)

.PHONY: build run test compare clean
.NOTPARALLEL:

build:
	@scripts/install-packages build
	cmake --preset $(PRESET) --log-level=WARNING -DFALTUNG_BUILD_TESTS=OFF
	cmake --build $(BUILD) -j $(JOBS) --target faltung_cli

run: build
	$(BUILD)/faltung $(ARGS)

test:
	@scripts/install-packages build test
	cmake --preset $(PRESET) --log-level=WARNING
	cmake --build $(BUILD) -j $(JOBS)
	ctest --preset $(PRESET) -j $(JOBS) $(ARGS)

compare: build
	bench/compare.sh $(ARGS)

clean:
	rm -rf build
