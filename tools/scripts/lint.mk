# SPDX-License-Identifier: GPL-2.0-only OR MIT

# FILES limits the checks to some sources.
FILES ?= $(shell find kmod runtime tests tools uapi .ci -type f)
lint_files = $(FILES:./%=%)
kernel_files = $(filter-out runtime/core/user.h,$(filter $(filter %.c %.h,$(module_sources)),$(lint_files)))
user_files = $(filter-out kmod/% tests/vm/% tools/examples/driver/%,$(filter %.c %.h,$(lint_files)))
user_sources = $(filter %.c,$(user_files))
shell_scripts = $(shell grep -lE '^$(hash)!/bin/(ba)?sh' $(lint_files) /dev/null)
python_files = $(filter %.py %.pyi,$(lint_files))
linted := $(O)/lint

flags_for = $(strip \
	$(if $(filter runtime/% uapi/%,$(1)),$(private_flags)) \
	$(if $(filter tools/%,$(1)),$(public_flags)) \
	$(if $(filter tools/python/%,$(1)),$(python_flags)) \
	$(if $(filter tests/selftests/% tests/fuzz/%,$(1)),$(selftest_flags)) \
	$(if $(filter tests/acl/%,$(1)),$(fake_acl_flags)) \
	$(if $(filter tests/bench/%,$(1)),$(call bench_flags_for,$(1:tests/bench/%=%))))

.PHONY: lint lint-all lint-format lint-shell lint-python lint-checkpatch lint-module lint-layers

lint: | $(deps)/linux
	@$(MAKE) -s -k --output-sync O=$(linted) CFLAGS='$(CFLAGS) -Werror' lint-all

ifneq ($(filter lint-all,$(MAKECMDGOALS)),)
lint-all: lint-format lint-shell lint-python $(user_sources:%=$(O)/checked/%) \
	$(if $(kernel_files),lint-checkpatch lint-module) \
	$(if $(filter runtime/%,$(user_files)),lint-layers)
endif

lint-format:
	$(if $(user_files),clang-format --dry-run -Werror $(user_files))

lint-shell:
	$(if $(shell_scripts),shellcheck $(shell_scripts))

lint-python:
	$(if $(python_files),flake8 $(python_files))
	$(if $(filter tools/%,$(python_files)),MYPYPATH=tools/python mypy --strict --no-error-summary \
		--cache-dir $(O)/mypy tools/python/npuq $(wildcard tools/*/*.py))

# Making the object is gcc's check, and brings in the headers as prerequisites.
$(O)/checked/%.c: $(O)/obj/%.o .clang-tidy $(wildcard tests/*/.clang-tidy)
	clang-tidy --quiet $*.c -- -fno-caret-diagnostics $(warnings) $(call flags_for,$*.c)
	$(if $(filter tests/%,$*),,sparse $(sparse_flags) $(call flags_for,$*.c) $*.c)
	mkdir -p $(@D) && touch $@

# Sparse knows _Atomic only as a qualifier, and does not spare system headers: glibc's initialisers
# have 0 for NULL, and <linux/fs.h> defines again what <sys/uio.h> has.
sparse_flags = -Wsparse-error -Wno-non-pointer-null -D_LINUX_FS_H -D__kernel_rwf_t=int -D'_Atomic(type)=type' \
	-gcc-base-dir $(dir $(shell $(CC) -print-libgcc-file-name)) \
	-multiarch-dir $(shell $(CC) -print-multiarch)

lint-checkpatch:
	$(deps)/linux/scripts/checkpatch.pl --no-tree --terse --show-types --no-summary \
		--ignore SPDX_LICENSE_TAG --file $(kernel_files)

# Debian 12's sparse is too old for the headers of 6.12.
lint-module: $(KERNELS:%=$(O)/module/%/npuq.ko)
lint-module: kbuild_checks = W=1 KCFLAGS=-Werror $(if $(filter 6.12,$*),,C=1 CF=-Wsparse-error)

lint-layers: $(patsubst %.c,$(O)/obj/%.o,$(wildcard runtime/*/*.c runtime/*/*/*.c))
	tools/scripts/check-layers.py Documentation/architecture.md $(O)
