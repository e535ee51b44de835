# CMake does the building; this file names the tasks.
PREFIX ?= /usr/local
JOBS ?= $(shell nproc)
export TUNEFLEET_DEPS ?= $(HOME)/.cache/tunefleet-deps
PYTEST = TUNEFLEET_BUILD=build-test $(TUNEFLEET_DEPS)/venv/bin/pytest -q
MAKEFLAGS += --no-print-directory
.NOTPARALLEL:
.PHONY: all deps demo test-deps test-build lint test test-full bench check-bmg reference install \
        deb bundle clean

all:
	@scripts/install-packages --check build
	@cmake -S . -B build -G Ninja --log-level=WARNING >/dev/null
	@cmake --build build -j $(JOBS)

deps:
	@scripts/install-packages build run

demo: deps all
	@scripts/demo

test-deps:
	@scripts/install-packages build run package test
	@scripts/install-test-deps

test-build: test-deps
	@cmake -S . -B build-test -G Ninja -DTUNEFLEET_TESTS=ON -DTUNEFLEET_SANITIZE=ON \
	    -DTUNEFLEET_WERROR=ON >/dev/null
	@cmake --build build-test -j $(JOBS)

lint: test-build
	@scripts/lint

# One process more than cores, since many tests wait for a server.
test: lint
	$(PYTEST) -n $$(($(JOBS) + 1)) --dist worksteal -m "not full"

test-full: test
	@scripts/install-packages full
	@scripts/install-test-deps full
	$(PYTEST) -m full

# The benchmarks' programs, optimised. docs/figures.md names the commands.
bench: test-deps
	@cmake -S . -B build -G Ninja -DTUNEFLEET_TESTS=ON >/dev/null
	@cmake --build build -j $(JOBS)

check-bmg: bench
	@scripts/install-test-deps onednn
	@scripts/check-bmg

reference: all
	build/tunefleet-manual markdown > docs/reference.md

install: all
	cmake --install build --prefix "$(abspath $(PREFIX))"

deb: deps all
	@scripts/install-packages package
	cpack --config build/CPackConfig.cmake -B dist

bundle: deps all
	@scripts/install-packages package
	@deploy/bundle build dist

clean:
	rm -rf build build-test dist
