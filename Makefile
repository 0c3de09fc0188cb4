# Short names for the common jobs; CMake does the work. See docs/contributing.md.

PRESET ?= release
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
BUILD = build/$(PRESET)
CONFORMANCE = tests/conformance/conformance_test

# $(call compile,PRESET,TARGET[,CMAKE_OPTIONS])
compile = cmake --preset $1 --log-level=WARNING $3 >/dev/null && \
  cmake --build build/$1 -j $(JOBS) --target $2

.PHONY: build run test test-avx512 test-cross compare lint format clean
.NOTPARALLEL:

build:
	@scripts/install-packages build
	@$(call compile,$(PRESET),faltung_cli,-DFALTUNG_BUILD_TESTS=OFF)

run: build
	$(BUILD)/faltung $(ARGS)

test:
	@scripts/install-packages build test
	@$(call compile,$(PRESET),all)
	ctest --preset $(PRESET) -j $(JOBS) $(ARGS)

ifeq ($(shell grep -sm1 -ow avx512vl /proc/cpuinfo),avx512vl)
test-avx512: test
else
test-avx512:
	@scripts/install-packages build test
	@$(call compile,release,conformance_test)
	scripts/test-emulated avx512 build/release/$(CONFORMANCE) $(ARGS)
endif

test-cross:
	@scripts/install-packages build test cross
	@$(call compile,release,conformance_test)
	scripts/test-emulated nehalem build/release/$(CONFORMANCE) $(ARGS)
	@$(call compile,aarch64,conformance_test)
	scripts/test-emulated aarch64 build/aarch64/$(CONFORMANCE) $(ARGS)

compare:
	@scripts/install-packages build >&2
	@bench/compare.sh $(ARGS)

lint:
	@scripts/lint $(ARGS)

format:
	@scripts/lint --fix $(ARGS)

clean:
	rm -rf build
