# The system's own is what zinstall runs on, and is faster than a version manager's build.
PYTHON ?= $(firstword $(wildcard /usr/bin/python3) python3)
BIN := .venv/bin
READY := .venv/ready
TEST_TOOLS := rsync fio sgdisk cryptsetup mkfs.xfs strip
TEST_PACKAGES := rsync fio gdisk cryptsetup-bin xfsprogs binutils
BENCH_PACKAGES := rsync fpart nbdkit libnbd-bin fuse3
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)

# Many tests start zinstall, which would otherwise be compiled each time.
unexport PYTHONDONTWRITEBYTECODE

# Installs a Debian package unless the check for it passes: $(call need,CHECK,PACKAGE)
need = $(1) >/dev/null 2>&1 || { $(SUDO) apt-get update; $(SUDO) apt-get install -y $(2); }

.PHONY: run test lint dist rescue docs screenshots bench demo test-vm enter

run: $(READY)
	@$(BIN)/zinstall $(ARGS)

test: lint
	@$(call need,PATH="$$PATH:/usr/sbin" which $(TEST_TOOLS),--no-install-recommends $(TEST_PACKAGES))
	$(BIN)/pytest --numprocesses=5 --dist=loadgroup $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

dist: $(READY)
	@$(call need,command -v strip,binutils)
	$(BIN)/python -m release.build

rescue: dist
	$(SUDO) dist/zinstall.pyz rescue-image dist/zinstall-rescue.iso --install-missing $(ARGS)

docs: $(READY)
	$(BIN)/python -m release.reference

screenshots: $(READY)
	$(BIN)/python -m tests.wizard.gallery $(ARGS)

bench: dist
	@$(call need,which rsync fpsync nbdkit nbdfuse fusermount3,--no-install-recommends $(BENCH_PACKAGES))
	$(SUDO) $(BIN)/python -m tests.benchmarks $(ARGS)

demo: dist
	$(BIN)/python -m tests.lab.demo

test-vm: dist
	$(BIN)/pytest -m vm -v tests/vm $(ARGS)

enter: $(READY)
	$(BIN)/python -m tests.lab.enter $(ARGS)

$(READY): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("zinstall needs Python 3.11 or newer")'
	@$(call need,$(PYTHON) -c 'import ensurepip',python3-venv)
	$(PYTHON) -m venv --clear .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
