# SPDX-License-Identifier: GPL-2.0-only OR MIT

# ucx:// is a library of its own, which libnpuq loads on demand. It is built where UCX is at hand.
ucx_library := $(O)/lib/libnpuq-ucx.so.1

$(ucx_library): $(patsubst %.c,$(O)/obj/%.o,$(wildcard runtime/transport/ucx/*.c))
	@mkdir -p $(@D)
	$(link) -shared -Wl,-soname,$(@F),-z,defs -o $@ $^ $(shell $(PKG_CONFIG) --libs ucx)

all: $(if $(shell $(PKG_CONFIG) --exists ucx 2>/dev/null && echo yes),$(ucx_library))

.PHONY: demo-hosts
demo-hosts: examples
	@for transport in plaintext tls ucx; do \
		out=$(O)/demo-hosts/$$transport; rm -rf $$out && mkdir -p $$out && \
		tools/scripts/in-scratch $(O) sh tools/examples/demo-hosts.sh $$transport $(DATASET) $$out || exit; \
	done
