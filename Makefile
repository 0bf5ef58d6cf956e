# make        builds the library and the tool in build/
# make demo   installs what is missing, builds, and enlarges a picture
# make test   installs what is missing, builds, and runs the tests
#
# REDPOLL_MODELS names a folder of real models for the tests: see docs/testing.md.

BUILD ?= build
VENV ?= .venv
PYTHON ?= python3
CMAKE_FLAGS ?=
PYTEST_FLAGS ?=
JOBS ?= $(shell nproc)

# Looked up late, since the packages may just have been installed.
generator = $(if $(wildcard $(BUILD)/CMakeCache.txt),,$(if $(shell command -v ninja),-GNinja))

.PHONY: all demo test clean

all:
	@cmake -S . -B $(BUILD) $(generator) --log-level=WARNING $(CMAKE_FLAGS)
	@cmake --build $(BUILD) --parallel $(JOBS)

demo:
	@scripts/install-packages.sh build
	@$(MAKE) --no-print-directory all
	$(BUILD)/redpoll run demo/upscaler.onnx -i demo/cat.png -o $(BUILD)/cat_2x.png

test:
	@scripts/install-packages.sh build test
	@$(MAKE) --no-print-directory all $(VENV)/installed CMAKE_FLAGS="-DREDPOLL_TESTS=ON $(CMAKE_FLAGS)"
	cd $(BUILD) && REDPOLL_VALIDATE=1 REDPOLL_CACHE_DIR= ctest --output-on-failure --no-tests=error --parallel $(JOBS)
	REDPOLL_BUILD=$(BUILD) $(VENV)/bin/python -m pytest $(PYTEST_FLAGS)

$(VENV)/installed: tests/requirements.txt
	@echo "Installing into $(VENV):" $$(grep -v '^#' $<)
	@$(PYTHON) -m venv $(VENV)
	@$(VENV)/bin/python -m pip install --quiet --disable-pip-version-check --requirement $<
	@touch $@

clean:
	rm -rf $(BUILD)
