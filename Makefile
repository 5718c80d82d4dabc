# The README explains the targets: demo, test, install, uninstall, hardware-check, bench, package.

PG_CONFIG ?= pg_config
CARGO ?= cargo
TARGET := $(abspath $(or $(CARGO_TARGET_DIR),target))
VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)

# These are asked only when used, because `setup` may be what installs pg_config.
server = $(shell '$(PG_CONFIG)' $(1))
MAJOR = $(shell '$(PG_CONFIG)' --version | sed 's/^PostgreSQL \([0-9]*\).*/\1/')
# Greenplum and Cloudberry call themselves PostgreSQL; their header tells.
ENGINE = $(shell grep -qs 'define GP_VERSION' '$(call server,--includedir)/pg_config.h' && echo greenplum || echo postgresql)
BINDIR = $(DESTDIR)$(call server,--bindir)
LIBDIR = $(DESTDIR)$(call server,--pkglibdir)
EXTENSIONDIR = $(DESTDIR)$(call server,--sharedir)/extension

PROBE ?= $(TARGET)/release/gpu-probe
GENERATED = $(TARGET)/generated
MODULE = $(TARGET)/pg$(MAJOR)/gpu_config.so

SQL_BEFORE_ENGINE = sql/schema.sql $(GENERATED)/sources.sql sql/cluster.sql sql/arguments.sql
SQL_AFTER_ENGINE = $(patsubst %,sql/%.sql,pictures gpu_configuration devices hosts links processes problems \
	placement summary verify changes grants)
SQL_postgresql = $(SQL_BEFORE_ENGINE) sql/engine/postgresql.sql sql/backend_environment.sql $(SQL_AFTER_ENGINE)
SQL_greenplum = $(SQL_BEFORE_ENGINE) sql/engine/greenplum.sql $(SQL_AFTER_ENGINE) sql/engine/greenplum_optimizer.sql
SQL_shell = $(SQL_BEFORE_ENGINE) tests/suite/shell_engine.sql $(SQL_AFTER_ENGINE)

.PHONY: all setup probe module build install install-files install-sql uninstall stand-ins demo test test-greenplum \
	hardware-check bench package upgrade-check

all: setup
	@$(MAKE) --no-print-directory build

setup:
	@scripts/setup '$(PG_CONFIG)'

probe:
	$(CARGO) build --release --locked -p gpu-probe -p gpu-config-generate
	$(TARGET)/release/gpu-config-generate $(GENERATED)

module:
	scripts/build-module '$(PG_CONFIG)' $(MODULE)

build: probe
	$(if $(filter postgresql,$(ENGINE)),@$(MAKE) --no-print-directory module)

# Builds as the caller, and takes sudo only for folders that need it.
install: all
	@scripts/as-owner '$(EXTENSIONDIR)' $(MAKE) --no-print-directory install-files \
		PG_CONFIG="$$(command -v '$(PG_CONFIG)')" DESTDIR='$(DESTDIR)' TARGET='$(TARGET)'

install-files: install-sql
	install -D -m 755 $(PROBE) '$(BINDIR)/gpu-probe'
	$(if $(filter postgresql,$(ENGINE)),install -D -m 755 $(MODULE) '$(LIBDIR)/gpu_config.so')

install-sql: $(SQL_BEFORE_ENGINE)
	install -d '$(EXTENSIONDIR)'
	sed 's/@VERSION@/$(VERSION)/' gpu_config.control | install -m 644 /dev/stdin '$(EXTENSIONDIR)/gpu_config.control'
	cat $(SQL_$(ENGINE)) | install -m 644 /dev/stdin '$(EXTENSIONDIR)/gpu_config--$(VERSION).sql'
	$(foreach script,$(wildcard sql/updates/$(ENGINE)/*.sql),install -m 644 $(script) '$(EXTENSIONDIR)';)

uninstall:
	scripts/as-owner '$(EXTENSIONDIR)' rm -f '$(BINDIR)/gpu-probe' '$(LIBDIR)/gpu_config.so' \
		'$(EXTENSIONDIR)/gpu_config.control' '$(EXTENSIONDIR)'/gpu_config--*.sql

stand-ins:
	$(CARGO) build --release --locked -p stand-in

demo: all stand-ins
	@scripts/demo '$(PG_CONFIG)' '$(TARGET)'

test: all stand-ins
	$(if $(ONLY),,$(CARGO) test --locked -p gpu-probe)
	PG_CONFIG='$(PG_CONFIG)' $(CARGO) test --locked -p suite --test suite -- --test-threads 4 $(ONLY)

test-greenplum: probe stand-ins
	$(CARGO) test --locked -p suite --test suite -- greenplum

hardware-check: probe
	$(CARGO) run --locked -p suite --bin hardware-check -- $(PROBE)

bench: all stand-ins
	@scripts/setup '$(PG_CONFIG)' time
	$(CARGO) build --release --locked -p suite --bins
	PG_CONFIG='$(PG_CONFIG)' $(TARGET)/release/bench $(ONLY)
