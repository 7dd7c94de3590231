# SPDX-License-Identifier: GPL-2.0-only OR MIT

# A benchmark is NAME_bench.c or NAME_bench.py. The C kind is linked with the harness, with every
# NAME/*.c and NAME/*.proto, and with NAME_bench_libs; NAME_bench_flags is for compiling it. Both
# variables may be set in a NAME.mk here.
bench_names := $(patsubst tests/bench/%_bench.c,%,$(wildcard tests/bench/*_bench.c))
bench_scripts := $(wildcard tests/bench/*_bench.py)
bench_harness := $(O)/obj/tests/bench/bench.o $(O)/obj/tests/bench/distance.o
bench_flags := $(public_flags) -Itests/bench -I$(O)/gen/bench
bench_proto_sources := $(patsubst tests/%.proto,$(O)/gen/%.pb-c.c,$(wildcard tests/bench/*/*.proto))

# $(1) is a path in tests/bench, without that prefix.
bench_flags_for = $(bench_flags) $($(firstword $(subst /, ,$(1:_bench.c=)))_bench_flags)
bench_parts = $(patsubst %.c,$(O)/obj/%.o,$(wildcard tests/bench/$(1)/*.c)) \
	$(patsubst %.c,%.o,$(filter $(O)/gen/bench/$(1)/%,$(bench_proto_sources)))

$(O)/gen/bench/%.pb-c.c $(O)/gen/bench/%.pb-c.h: tests/bench/%.proto
	@mkdir -p $(O)/gen/bench
	protoc-c -Itests/bench --c_out=$(O)/gen/bench $<

$(O)/gen/bench/%.o: $(O)/gen/bench/%.c
	$(compile) $(bench_flags) -c -o $@ $<

$(O)/obj/tests/bench/%.o: tests/bench/%.c | $(bench_proto_sources)
	@mkdir -p $(@D)
	$(compile) $(call bench_flags_for,$*.c) -c -o $@ $<

$(foreach name,$(bench_names),$(eval $(O)/bench/$(name)_bench: $(call bench_parts,$(name))))

$(O)/bench/%_bench: $(O)/obj/tests/bench/%_bench.o $(bench_harness) $(library)
	@mkdir -p $(@D)
	$(link) -o $@ $(filter %.o,$^) $(call use_libnpuq,..) $($*_bench_libs) $(libs)

# BENCH picks benchmarks by name; BENCH_ARGS goes to each.
BENCH ?= %
chosen_benchmarks := $(filter $(BENCH:%=$(O)/bench/%_bench) $(BENCH:%=tests/bench/%_bench.py), \
	$(bench_names:%=$(O)/bench/%_bench) $(bench_scripts))

.PHONY: bench
bench: all $(chosen_benchmarks)
	$(if $(chosen_benchmarks),,$(error No benchmark is named $(BENCH)))
	@for benchmark in $(chosen_benchmarks); do \
		tools/scripts/in-scratch $(O) $$benchmark $(BENCH_ARGS) || exit; \
	done

.PHONY: chart
chart:
	tools/scripts/chart.py Documentation/performance.md Documentation/performance.svg
