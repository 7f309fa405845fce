# Shortcuts for development. Each target installs what it needs on Debian 12.
JOBS ?= $(shell nproc)
VENV := build/venv
SOURCES = $(shell git ls-files --cached --others --exclude-standard '*.c' '*.cc' '*.h')
TYPED_PYTHON = $(shell git ls-files '*.py' '*.pyi' ':!tests')

# Lets checkouts in different folders share compiled objects.
export CCACHE_BASEDIR := $(CURDIR)
export CCACHE_NOHASHDIR := 1

.PHONY: build demo packages test test-asan test-tsan test-large lint format clean

build: build/release/build.ninja
	cmake --build build/release -j $(JOBS)

# FILE=model.safetensors uses your own tensors.
demo: build/release/build.ninja
	cmake --build build/release -j $(JOBS) --target demo tensorwire_cli
	@echo
	@build/release/bin/demo build/demo.tw $(if $(FILE),"$$FILE")
	@echo
	build/release/bin/tensorwire inspect build/demo.tw

packages:
	@.ci/install-packages $$(cat .ci/packages.txt)

$(VENV)/ready: .ci/requirements.txt | packages
	@echo "Installing Python tools into $(VENV)"
	/usr/bin/python3 -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --requirement $<
	@touch $@

build/%/build.ninja: CMakePresets.json | packages $(VENV)/ready
	cmake --preset $*

test: build
	ctest --test-dir build/release -j $(JOBS) --output-on-failure --label-exclude large

test-large: build
	ctest --test-dir build/release --output-on-failure --label-regex large

# GCC 12's LeakSanitizer misreads a loaded library's thread-local block at some addresses, and
# crashes. It still finds those blocks as the dynamic linker's allocations.
test-asan: export ASAN_OPTIONS := intercept_tls_get_addr=0
test-asan: build/asan/build.ninja
	cmake --build build/asan -j $(JOBS)
	ctest --test-dir build/asan -j $(JOBS) --output-on-failure --label-exclude large

test-tsan: build/tsan/build.ninja
	cmake --build build/tsan -j $(JOBS) --target threads_tests
	ctest --test-dir build/tsan -j $(JOBS) --output-on-failure --label-regex threads

.PHONY: test-packaging
test-packaging: build
	CMAKE_BUILD_PARALLEL_LEVEL=$(JOBS) $(VENV)/bin/python -B -m pytest -q -m large tests/install

ARM64_TESTS := buffer compression native_backends plugins tensor wire

build/arm64-root/ready: .ci/packages.txt | packages
	@.ci/install-packages g++-aarch64-linux-gnu qemu-user
	.ci/unpack-packages arm64 $(@D) $$(grep -e '^lib' -e json $< | grep -v -e grpc -e mpi)
	@touch $@

build/arm64/build.ninja: build/arm64-root/ready

# QEMU 7.2 stops on an assertion of its own when a forked child starts a thread.
.PHONY: test-arm64
test-arm64: export GTEST_FILTER := -*Forked*
test-arm64: build/release/build.ninja build/arm64/build.ninja
	cmake --build build/arm64 -j $(JOBS) --target $(ARM64_TESTS:=_test) portable_bytes
	ctest --test-dir build/arm64 -j $(JOBS) --output-on-failure -R "^($$(echo $(ARM64_TESTS) | tr ' ' '|'))$$"
	cmake --build build/release -j $(JOBS) --target portable_bytes
	build/release/bin/portable_bytes write build/arm64/tests/portability/files
	ctest --test-dir build/arm64 --verbose -R portable_bytes_check --fixture-exclude-setup portable_files

# A Python with torch and these PyPI packages, which loads the module that is already built.
python_with = $$($(VENV)/bin/python -m bench.frameworks hypothesis ml_dtypes pytest $(1))

.PHONY: test-torch test-frameworks wheel test-wheel
test-torch: build
	PYTHONPATH=build/release/python $(call python_with) -m pytest -q tests/python/test_torch.py
	PYTHONPATH=build/release/python $(call python_with) docs/examples/weight_sync.py

test-frameworks: build
	PYTHONPATH=build/release/python $(call python_with,grpcio jax paddlepaddle pyarrow tensorflow-cpu) \
	  -m pytest -q tests/python/test_frameworks.py

# With the compiler, flags and folder depth of the release build, so that ccache has its objects.
wheel: $(VENV)/ready
	$(VENV)/bin/pip install --quiet auditwheel patchelf scikit-build-core
	rm -rf build/unrepaired dist/*.whl
	CXX=c++ $(VENV)/bin/pip wheel . --no-deps --no-build-isolation --wheel-dir build/unrepaired \
	  --config-settings build-dir=build/wheel \
	  --config-settings cmake.define.TENSORWIRE_WERROR=ON \
	  --config-settings cmake.define.CMAKE_CXX_COMPILER_LAUNCHER=ccache
	PATH=$(CURDIR)/$(VENV)/bin:$$PATH auditwheel repair --wheel-dir dist build/unrepaired/*.whl

test-wheel: wheel
	set -e; fresh=$$(mktemp -d); trap 'rm -rf $$fresh' EXIT; \
	$(call python_with,transformers) -m venv --system-site-packages $$fresh; \
	$$fresh/bin/pip install --quiet dist/*.whl; \
	cd $$fresh; bin/python -I $(CURDIR)/tests/python/installed.py

# Fuzzes each of TARGETS, or every target, for SECONDS. Inputs and findings stay in build/fuzz.
.PHONY: fuzz
fuzz: | packages
	@.ci/install-packages clang-22 libclang-rt-22-dev llvm-22
	$(MAKE) build/fuzz/build.ninja
	cmake --build build/fuzz -j $(JOBS) --target tensorwire_fuzz
	$(VENV)/bin/python tests/fuzz/run.py build/fuzz/bin/tensorwire_fuzz $(TARGETS) --folder build/fuzz \
	  --jobs $(JOBS) -max_total_time=$(or $(SECONDS),20) -timeout=10 -malloc_limit_mb=256

.PHONY: bench bench-report sweep
bench: build/release/build.ninja
	$(VENV)/bin/python -m bench.run --rows "$(ROWS)" --rounds $(or $(ROUNDS),3) --save build/bench.json

bench-report: build/bench.json
	$(VENV)/bin/pip install --quiet matplotlib
	$(VENV)/bin/python -m bench.report $<

SEED ?= 1
sweep: build
	$(VENV)/bin/python -m bench.sweep_cpp --seed $(SEED)
	PYTHONPATH=build/release/python $(call python_with,huggingface_hub isal pyarrow safetensors scipy tenso) \
	  -m bench.sweep --seed $(SEED)

# 200 clients on loopback, for SECONDS.
.PHONY: soak
soak: build/release/build.ninja
	cmake --build build/release -j $(JOBS) --target soak_test
	SOAK_SECONDS=$(or $(SECONDS),300) SOAK_SEED=$(SEED) build/release/bin/soak_test --gtest_brief=1

.PHONY: interop
interop: build/release/build.ninja
	cmake --build build/release -j $(JOBS) --target interop_tool
	$(VENV)/bin/python -m tests.interop.run $(PEERS)

lint: build
	@.ci/install-packages clang-format-22 clang-tidy-22
	@clang-format-22 --dry-run --Werror $(SOURCES)
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/ruff check
	$(if $(TYPED_PYTHON),$(VENV)/bin/mypy --strict $(TYPED_PYTHON))
	run-clang-tidy-22 -quiet -hide-progress -j $(JOBS) -p build/release '^$(CURDIR)/(?!build/)'

format: $(VENV)/ready
	@.ci/install-packages clang-format-22
	@clang-format-22 -i $(SOURCES)
	$(VENV)/bin/ruff format

clean:
	rm -rf build dist
