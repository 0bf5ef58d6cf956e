# make          builds the library and the tool in build/
# make demo     installs what is missing, builds, and enlarges a picture
# make test     installs what is missing, builds, and runs the tests
# make install  installs under PREFIX
# make deb      makes a Debian package in build-deb/
# make abi      adds new public names to tests/data/abi.txt
#
# REDPOLL_MODELS names a folder of real models for the tests: see docs/internals/testing.md.

BUILD ?= build
PREFIX ?= /usr/local
VENV ?= .venv
PYTHON ?= python3
CMAKE_FLAGS ?=
PYTEST_FLAGS ?=
JOBS ?= $(shell nproc)

# Looked up late, since the packages may just have been installed.
generator = $(if $(wildcard $(BUILD)/CMakeCache.txt),,$(if $(shell command -v ninja),-GNinja))

.PHONY: all demo test install deb abi clean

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

install: all
	cmake --install $(BUILD) --prefix $(PREFIX) --strip

# The prefix has CMake choose Debian's folder for libraries.
deb:
	@scripts/install-packages.sh build package
	@$(MAKE) --no-print-directory all BUILD=$(BUILD)-deb CMAKE_FLAGS="-DCMAKE_INSTALL_PREFIX=/usr \
		-DREDPOLL_ZSH_FOLDER=share/zsh/vendor-completions $(CMAKE_FLAGS)"
	cd $(BUILD)-deb && cpack

abi: all $(VENV)/installed
	$(VENV)/bin/python scripts/abi.py update $(BUILD)

$(VENV)/installed: tests/requirements.txt
	@echo "Installing into $(VENV):" $$(grep -v '^#' $<)
	@$(PYTHON) -m venv $(VENV)
	@$(VENV)/bin/python -m pip install --quiet --disable-pip-version-check --requirement $<
	@touch $@

clean:
	rm -rf $(BUILD) $(BUILD)-deb
