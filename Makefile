# SPDX-License-Identifier: GPL-2.0-only OR MIT

VERSION := 0.2.0
SONAME := libnpuq.so.1

# O is the output folder; SANITIZE is a list for -fsanitize=.
O ?= build
SANITIZE ?=
CFLAGS ?= -O2 -g
PKG_CONFIG ?= pkg-config

include packages.mk

MAKEFLAGS += --no-print-directory

# Downloads, which every output folder shares.
deps := build/deps

lib_packages := liburing openssl libprotobuf-c jansson uuid libzip
command_packages := ncursesw
header_packages := libxxhash
warnings := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla \
	-Wno-unused-parameter -Wno-missing-field-initializers
sanitize := $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all -fno-omit-frame-pointer)
public_flags := -std=gnu11 -D_GNU_SOURCE -DNPUQ_VERSION='"$(VERSION)"' -Iruntime/include
private_flags := $(public_flags) -Iruntime -I$(O)/gen
compile = $(CC) $(CPPFLAGS) $(warnings) $(sanitize) $(CFLAGS) -MMD -MP
link = $(CC) $(sanitize) $(CFLAGS) $(LDFLAGS) -pthread -Wl,--as-needed
libs = $(shell $(PKG_CONFIG) --libs $(lib_packages)) -lm
command_libs = $(libs) $(shell $(PKG_CONFIG) --libs $(command_packages))
# A sanitizer's dlopen() does not follow the new one.
old_search_tag := $(if $(SANITIZE),-Xlinker --disable-new-dtags)
# $(1) leads from the program's folder to $(O).
search_lib = -Wl,-rpath,'$$ORIGIN/$(1)/lib' $(old_search_tag)
use_libnpuq = -L$(O)/lib -lnpuq $(call search_lib,$(1))

protos := $(wildcard runtime/*/*.proto)
proto_sources := $(protos:runtime/%.proto=$(O)/gen/%.pb-c.c)
lib_objects := $(patsubst %.c,$(O)/obj/%.o,$(wildcard runtime/*/*.c)) $(proto_sources:.c=.o)
json_objects := $(patsubst %.c,$(O)/obj/%.o,$(wildcard tools/json/*.c))
command_objects := $(patsubst %.c,$(O)/obj/%.o,$(wildcard tools/npuq/*.c)) $(json_objects)
library := $(O)/lib/libnpuq.so

.PHONY: all module clean distclean
.SECONDARY:
.DELETE_ON_ERROR:

all: $(library) $(O)/bin/npuq

$(O)/gen/%.pb-c.c $(O)/gen/%.pb-c.h: runtime/%.proto
	@mkdir -p $(O)/gen
	protoc-c -Iruntime --c_out=$(O)/gen $<

$(O)/gen/%.o: $(O)/gen/%.c
	$(compile) $(private_flags) -fPIC -fvisibility=hidden -c -o $@ $<

$(O)/obj/runtime/%.o: runtime/%.c | $(proto_sources)
	@mkdir -p $(@D)
	$(compile) $(private_flags) -fPIC -fvisibility=hidden -fno-semantic-interposition -c -o $@ $<

# The assembler includes the page, so the compiler's list of prerequisites lacks it.
$(O)/obj/runtime/inspect/report_page.o: runtime/inspect/report.html

$(O)/obj/tools/%.o: tools/%.c
	@mkdir -p $(@D)
	$(compile) $(public_flags) -c -o $@ $<

# The Python module has these too.
$(O)/obj/tools/json/%.o: private public_flags += -fPIC -fvisibility=hidden

# With the older kind of search path the program's own counts too. So a program that brings a newer
# OpenSSL than the system's, as conda's Python does, does not find the system's loaded in its place.
$(O)/lib/$(SONAME): runtime/libnpuq.map $(lib_objects)
	@mkdir -p $(@D)
	$(link) -shared -Wl,-soname,$(SONAME),-z,nodelete,-Bsymbolic-functions,--version-script=$< \
		-Wl,--no-undefined-version,--disable-new-dtags,-rpath,'$$ORIGIN' \
		-o $@ $(lib_objects) $(libs)

$(library): $(O)/lib/$(SONAME)
	ln -sf $(SONAME) $@

# ucx:// is a library of its own, which libnpuq loads on demand. It is built where UCX is at hand.
ucx_library := $(O)/lib/libnpuq-ucx.so.1

$(ucx_library): $(patsubst %.c,$(O)/obj/%.o,$(wildcard runtime/transport/ucx/*.c))
	@mkdir -p $(@D)
	$(link) -shared -Wl,-soname,$(@F),-z,defs -o $@ $^ $(shell $(PKG_CONFIG) --libs ucx)

all: $(if $(shell $(PKG_CONFIG) --exists ucx 2>/dev/null && echo yes),$(ucx_library))

# It has the library inside, since it also needs what npuq-command.h declares.
$(O)/bin/npuq: $(command_objects) $(lib_objects)
	@mkdir -p $(@D)
	$(link) -o $@ $^ $(call search_lib,..) $(command_libs)

module_sources := Kbuild $(wildcard kmod/* uapi/*.h runtime/core/* tests/vm/*.[ch] \
	tools/examples/driver/*)

# None of the variables that were meant for this makefile.
kernel_environment = env -u O -u CFLAGS -u CPPFLAGS -u LDFLAGS \
	MAKEFLAGS='$(filter -j% --jobserver%,$(MAKEFLAGS))'

# Builds in folder $(1) against kernel $(2), with arguments $(3), the modules or else target $(4).
# Kbuild writes beside its sources, so it is given links to them.
kbuild = mkdir -p $(1) && find $(1) -type l -delete && \
	for source in $(module_sources); do \
		mkdir -p $(1)/$$(dirname $$source) && ln -s $(CURDIR)/$$source $(1)/$$source; \
	done && \
	$(kernel_environment) $(MAKE) -s -C $(2) M=$(abspath $(1)) $(3) $(or $(4),modules)

KDIR ?= /lib/modules/$(shell uname -r)/build

module:
	$(if $(wildcard $(KDIR)/Makefile),,$(error No kernel headers in $(KDIR): install them, or set KDIR))
	+@$(call kbuild,$(O)/module/host,$(KDIR))
	@echo "Built $(O)/module/host/npuq.ko"

$(deps)/linux:
	@tools/scripts/fetch-deps linux $@

clean:
	rm -rf $(if $(filter build build/,$(O)),$(filter-out $(deps),$(wildcard build/*)),$(O))

distclean: clean
	rm -rf $(deps)

-include $(sort $(wildcard tests/*/*.mk tools/*/*.mk))

dependency_files := $(shell find $(O)/obj $(O)/gen -name '*.d' 2>/dev/null)
-include $(dependency_files)
# The version is compiled in.
$(dependency_files:.d=.o): Makefile
