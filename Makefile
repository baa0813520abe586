# Short names for the usual jobs. CMake does the building; docs/development.md has the details.

MODEL ?= HuggingFaceTB/SmolLM2-135M-Instruct
JOBS ?= $(shell nproc)
PREFIX ?= /usr/local
WERROR ?= OFF
AMD_CHIPS ?= all
SANITIZERS ?= address,undefined

ifneq ($(shell command -v ninja),)
export CMAKE_GENERATOR ?= Ninja
endif

C_FILES = $(shell find src tests -name '*.c')
FORMATTED = $(shell find src tests -name '*.[ch]' -o -name '*.comp' -o -name '*.glsl')
# Tests start servers with threads of their own, so more than a few at once gains nothing.
TEST_JOBS ?= $(shell [ $(JOBS) -lt 4 ] && echo $(JOBS) || echo 4)
RUN_TESTS = .venv/bin/python scripts/run_tests.py --jobs $(TEST_JOBS)
THREADED_PROGRAMS = test_pool test_scheduler test_reuse test_server_budget
THREADED_TESTS = server_crowd server_connections server_stop router

comma = ,
CROSS_OPTIONS = --toolchain cmake/aarch64.cmake -DKEEL_TESTS=ON -DKEEL_AMD_CHIPS=

# Each takes a build folder; configure and build also take options for CMake.
configure = cmake -B $(1) -DKEEL_WERROR=$(WERROR) '-DKEEL_AMD_CHIPS=$(AMD_CHIPS)' $(2) \
    $(CMAKE_ARGS)
build = $(call configure,$(1),$(2)) && cmake --build $(1) --parallel $(JOBS)

MAKEFLAGS += --no-print-directory
.NOTPARALLEL:
.PHONY: all setup serve test sanitize races fuzz lint format check-full gpu-check clean
.PHONY: install uninstall deb tarball

all:
	@command -v cmake >/dev/null && command -v $(firstword $(CC)) >/dev/null || \
	    { echo 'CMake or a C compiler is missing; `make setup` installs them.' >&2; exit 1; }
	$(call build,build,-DKEEL_TESTS=OFF)

setup:
	@scripts/setup.sh

serve: setup all
	build/keel serve -hf $(MODEL) $(ARGS)

test:
	@scripts/setup.sh test
	$(call build,build,-DKEEL_TESTS=ON)
	$(RUN_TESTS) build

sanitize:
	@scripts/setup.sh test
	$(call build,build-asan,-DKEEL_TESTS=ON -DKEEL_SANITIZE=$(SANITIZERS) -DKEEL_AMD_CHIPS=)
	$(RUN_TESTS) build-asan -m 'not full and not slow' $(SANITIZED_TESTS)

# Only what runs several threads at once is built. setarch keeps the sanitizer's addresses free.
# A server that stops in the middle of a step joins no thread, on purpose.
races: export TSAN_OPTIONS = report_thread_leaks=0 atexit_sleep_ms=0
races:
	@scripts/setup.sh test
	$(call configure,build-tsan,-DKEEL_TESTS=ON -DKEEL_GPU=OFF -DKEEL_GLSLC= -DKEEL_SANITIZE=thread)
	cmake --build build-tsan --parallel $(JOBS) --target keel $(THREADED_PROGRAMS)
	set -e; for program in $(THREADED_PROGRAMS); do setarch -R build-tsan/tests/$$program; done
	KEEL_BUILD=build-tsan setarch -R .venv/bin/pytest $(THREADED_TESTS:%=tests/e2e/test_%.py)

fuzz:
	@scripts/setup.sh fuzz
	$(call configure,build-fuzz,-DKEEL_TESTS=ON -DKEEL_GPU=OFF -DKEEL_GLSLC= \
	    -DCMAKE_C_COMPILER=clang-22 -DCMAKE_BUILD_TYPE=Fuzz -DCMAKE_C_FLAGS='-O1 -g1' \
	    -DKEEL_SANITIZE=fuzzer-no-link$(comma)$(SANITIZERS))
	cmake --build build-fuzz --parallel $(JOBS) --target fuzzers
	.venv/bin/python tests/e2e/fuzz_long.py build-fuzz --jobs $(JOBS) $(ARGS)

lint:
	@scripts/setup.sh lint
	@clang-format-22 --dry-run --Werror $(FORMATTED)
	.venv/bin/ruff format --check
	.venv/bin/ruff check
	.venv/bin/mypy
	shellcheck run .ci/run scripts/*.sh packaging/*.sh packaging/postinst packaging/prerm
	$(call configure,build,-DKEEL_TESTS=ON)
	@ls -S $(C_FILES) | xargs -n 1 -P $(JOBS) clang-tidy-22 -p build --quiet

format:
	@scripts/setup.sh lint
	@clang-format-22 -i $(FORMATTED)
	.venv/bin/ruff check --select I --fix
	.venv/bin/ruff format

check-full: WERROR = ON
check-full: lint sanitize races
	@scripts/setup.sh full
	$(call build,build-full,-DKEEL_TESTS=ON -DKEEL_AMD_CHIPS=all)
	[ ! -d .aarch64 ] || { $(call build,build-aarch64,$(CROSS_OPTIONS)) --target keel test_cpu; }
	$(RUN_TESTS) build-full -m ''

gpu-check:
	scripts/gpu-check.sh $(ARGS)

# It does not configure again, so that `sudo make install` after `make` leaves root no files here.
install:
	@[ -e build/CMakeCache.txt ] || $(MAKE) all
	cmake --build build --parallel $(JOBS) --target installable
	cmake --install build --prefix '$(PREFIX)'

uninstall:
	sed 's|^|$(DESTDIR)|' build/install_manifest.txt | xargs -d '\n' rm -f

deb:
	@scripts/setup.sh package
	$(call build,build-package,-UKEEL_MPI)
	cd build-package && cpack
	mkdir -p dist && mv build-package/keel_*.deb dist

tarball:
	@scripts/setup.sh package
	$(call configure,build-package,-DKEEL_MPI=OFF)
	JOBS=$(JOBS) packaging/tarball.sh build-package dist

clean:
	rm -rf dist build build-package build-asan build-tsan build-fuzz build-full build-aarch64
