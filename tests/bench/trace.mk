# SPDX-License-Identifier: GPL-2.0-only OR MIT

# The peer is a program of its own, since LTTng's library looks for a daemon as soon as it is loaded.
$(O)/bench/trace_lttng: $(O)/obj/tests/bench/trace_lttng.o $(bench_harness)
	@mkdir -p $(@D)
	$(link) -o $@ $^ $(shell $(PKG_CONFIG) --libs lttng-ust) -lm

$(O)/bench/trace_bench: | $(O)/bench/trace_lttng
