# The targets: docs/contributing/development.md lists them.

PG_CONFIG ?= pg_config
GPHOME ?= /usr/local/greenplum-db
CARGO ?= cargo
TARGET := $(abspath $(or $(CARGO_TARGET_DIR),target))
VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
# The releases that the update tests start from, and that the benchmark compares with: 0.1.0, 0.2.0 and 0.3.0.
RELEASES = bfa595a c2bb9a0 7e00bbe

# These are asked only when used, because `setup` may be what installs pg_config.
server = $(or $(shell '$(PG_CONFIG)' $(1)),$(error PG_CONFIG is $(PG_CONFIG), which does not answer $(1)))
MAJOR = $(shell scripts/server-info '$(PG_CONFIG)' major)
ENGINE = $(shell scripts/server-info '$(PG_CONFIG)' engine)
BINDIR = $(DESTDIR)$(call server,--bindir)
LIBDIR = $(DESTDIR)$(call server,--pkglibdir)
MANDIR = $(DESTDIR)$(call server,--mandir)/man1
SHAREDIR = $(DESTDIR)$(call server,--sharedir)
EXTENSIONDIR = $(SHAREDIR)/extension
DATADIR = $(SHAREDIR)/gpu_config

PROBE ?= $(TARGET)/release/gpu-probe
REPORT ?= $(TARGET)/release/gpu-report
GENERATED = $(TARGET)/generated
MODULE = $(TARGET)/pg$(MAJOR)/gpu_config.so

# What the Greenplum packages are built for: x86_64 or aarch64.
ARCH = $(shell uname -m)
PORTABLE = $(TARGET)/$(ARCH)-unknown-linux-gnu/release
GREENPLUM_FILES = $(TARGET)/greenplum-$(ARCH)

TEST_ENVIRONMENT = PG_CONFIG='$(PG_CONFIG)' GPHOME='$(GPHOME)'
CARGO_TEST = $(TEST_ENVIRONMENT) $(CARGO) test --locked
# Most tests wait more than they work.
TEST_THREADS = --test-threads 4
E2E = $(CARGO_TEST) -p e2e --test e2e -- $(TEST_THREADS)
CARGO_FOR_SERVER = scripts/with-server '$(PG_CONFIG)' $(CARGO)

.PHONY: all setup probe module build install install-folder install-files install-sql uninstall stand-ins release-build demo test \
	test-greenplum test-citus hardware-check bench package package-deb package-greenplum package-check \
	test-aarch64 fresh-check upgrade-check lint

all: setup
	@$(MAKE) --no-print-directory build

setup:
	@scripts/setup '$(PG_CONFIG)'

probe:
	$(CARGO) build --release --locked -p gpu-probe -p gpu-report -p xtask
	$(TARGET)/release/xtask $(GENERATED) sql/engines/postgresql sql/engines/greenplum

module:
	scripts/build-module '$(PG_CONFIG)' $(MODULE)

build: probe
	$(if $(filter postgresql,$(ENGINE)),@$(MAKE) --no-print-directory module)

# Builds as the caller, and takes sudo only for folders that need it.
install: all
	@scripts/as-owner '$(EXTENSIONDIR)' $(MAKE) --no-print-directory install-files \
		PG_CONFIG="$$(command -v '$(PG_CONFIG)')" DESTDIR='$(DESTDIR)' TARGET='$(TARGET)'

# For extension_control_path and dynamic_library_path of PostgreSQL 18.
install-folder: all
	@$(MAKE) --no-print-directory install-files BINDIR='$(or $(FOLDER),$(error Give FOLDER))/bin' LIBDIR='$(FOLDER)/lib' \
		SHAREDIR='$(FOLDER)/share' MANDIR='$(FOLDER)/share/man/man1'

install-files: install-sql
	install -D -m 755 $(PROBE) '$(BINDIR)/gpu-probe'
	install -D -m 755 $(REPORT) '$(BINDIR)/gpu-report'
	install -D -m 644 -t '$(MANDIR)' $(GENERATED)/*.1
	install -D -m 644 -t '$(DATADIR)' $(addprefix $(GENERATED)/,gpu-probe.bash gpu-probe.fish _gpu-probe) \
		history/grafana-dashboard.json
	$(if $(filter postgresql,$(ENGINE)),install -D -m 755 $(MODULE) '$(LIBDIR)/gpu_config.so')

install-sql:
	install -D -m 644 -t '$(EXTENSIONDIR)' $(GENERATED)/$(ENGINE)/*

uninstall:
	scripts/as-owner '$(EXTENSIONDIR)' rm -rf '$(BINDIR)/gpu-probe' '$(BINDIR)/gpu-report' '$(LIBDIR)/gpu_config.so' \
		'$(MANDIR)'/gpu-probe*.1 '$(MANDIR)/gpu-report.1' '$(DATADIR)' \
		'$(EXTENSIONDIR)/gpu_config.control' '$(EXTENSIONDIR)'/gpu_config--*.sql \
		'$(EXTENSIONDIR)/gpu_history.control' '$(EXTENSIONDIR)'/gpu_history--*.sql

stand-ins: probe
	$(CARGO) build --release --locked -p stand-in
	$(TARGET)/release/xtask $(GENERATED) tests/harness/shell-engine

release-build: all
	for commit in $(RELEASES); do scripts/build-release '$(PG_CONFIG)' $$commit || exit; done

demo: all stand-ins
	@scripts/demo '$(PG_CONFIG)' '$(TARGET)'

test: all stand-ins
	$(CARGO_TEST) -p gpu-probe -p e2e -- $(TEST_THREADS) $(ONLY)

test-greenplum:
	@test -x '$(GPHOME)/bin/postgres' || { echo 'There is no Greenplum in $(GPHOME). Set GPHOME.' >&2; exit 1; }
	@$(MAKE) --no-print-directory release-build stand-ins PG_CONFIG='$(GPHOME)/bin/pg_config'
	$(E2E) greenplum

# A test that would be skipped fails here, so that a server without Citus cannot pass.
test-citus: all stand-ins release-build
	NO_SKIPS=1 $(E2E) citus

upgrade-check: all stand-ins release-build
	$(E2E) upgrade::

hardware-check: probe
	$(CARGO) run --locked -p tools --bin hardware-check -- $(PROBE) $(TARGET)/hardware-fixtures

bench: all stand-ins release-build
	@scripts/setup '$(PG_CONFIG)' time
	$(if $(BASELINE),scripts/build-release '$(PG_CONFIG)' $(BASELINE))
	$(CARGO) build --release --locked -p gpu-probe --example minimal-nvml
	$(TEST_ENVIRONMENT) $(CARGO) run --locked -p tools --bin bench -- $(ONLY)

package: package-deb package-greenplum

package-deb: all
	@scripts/setup '$(PG_CONFIG)' dpkg-dev
	packaging/deb '$(PG_CONFIG)' $(VERSION) '$(TARGET)'

package-greenplum: probe
	@scripts/setup '$(PG_CONFIG)' python3-venv rpm
	packaging/cross-cargo '$(ARCH)' zigbuild -p gpu-probe -p gpu-report
	packaging/check-glibc $(PORTABLE)/gpu-probe 2.17
	packaging/check-glibc $(PORTABLE)/gpu-report 2.17
	rm -rf $(GREENPLUM_FILES)
	@$(MAKE) -s install-files ENGINE=greenplum PROBE=$(PORTABLE)/gpu-probe REPORT=$(PORTABLE)/gpu-report \
		BINDIR=$(GREENPLUM_FILES)/bin SHAREDIR=$(GREENPLUM_FILES)/share/postgresql MANDIR=$(GREENPLUM_FILES)/share/man/man1
	install -m 644 LICENSE $(GREENPLUM_FILES)/share/postgresql/gpu_config
	packaging/greenplum-tarball $(VERSION) $(ARCH) $(GREENPLUM_FILES)
	packaging/rpm $(VERSION) $(ARCH) $(GREENPLUM_FILES)
	packaging/gppkg $(VERSION) $(ARCH) $(GREENPLUM_FILES)

# Installs and removes the .deb on this machine.
package-check: $(if $(filter deb,$(ONLY)),package-deb,package) stand-ins release-build
	@scripts/setup '$(PG_CONFIG)' fakeroot lintian
	PACKAGE_CHECK=1 $(E2E) packages::$(ONLY)

test-aarch64: stand-ins
	@scripts/setup '$(PG_CONFIG)' python3-venv
	packaging/cross-cargo aarch64 zigbuild -p gpu-probe -p stand-in
	$(if $(ONLY),,packaging/emulate-aarch64 packaging/cross-cargo aarch64 test -p gpu-probe --lib --tests)
	packaging/emulate-aarch64 env $(E2E) probe::$(ONLY) --skip cluster::

# Needs root or sudo, and takes about as long as .ci/run does for each machine.
fresh-check:
	@scripts/setup '$(PG_CONFIG)' debootstrap
	tests/fresh-machine $(or $(MACHINES),bare behind)

lint:
	$(CARGO) fmt --all --check
	$(CARGO) fmt --manifest-path tests/fuzz/Cargo.toml --check
	$(CARGO_FOR_SERVER) check --locked --workspace --features pg$(MAJOR)
	$(CARGO_FOR_SERVER) clippy --locked --workspace --all-targets --features pg$(MAJOR) -- -D warnings
	$(CARGO) clippy --locked --manifest-path tests/fuzz/Cargo.toml --no-default-features --target-dir '$(TARGET)' \
		-- -D warnings
	git grep -l --untracked '^#!/bin/sh' | xargs shellcheck
