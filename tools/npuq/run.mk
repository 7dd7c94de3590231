# SPDX-License-Identifier: GPL-2.0-only OR MIT

# What "npuq run" preloads. It enters any program, so it has no sanitizer and links no libnpuq.
run_library := $(O)/lib/libnpuq-run.so.1
run_object := $(O)/obj/runtime/acl/preload/preload.o

$(run_library) $(run_object): private sanitize :=

$(run_library): $(run_object)
	@mkdir -p $(@D)
	$(link) -shared -Wl,-soname,$(@F),-z,defs -o $@ $^ -ldl

all: $(run_library)
