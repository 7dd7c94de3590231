# SPDX-License-Identifier: GPL-2.0-only OR MIT

queue_bench_flags = $(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags libdpdk) \
	$(addprefix -I,$(wildcard /usr/include/iceoryx/v*)))
queue_bench_libs := -lrte_ring -lrte_eal -lucp -lucs -liceoryx_binding_c -lzmq

.PHONY: bench-vm
bench-vm: $(O)/bench/queue_bench
	@$(MAKE) guest KERNELS=6.1
	@tests/vm/run -b $(O) $< $(BENCH_ARGS)
