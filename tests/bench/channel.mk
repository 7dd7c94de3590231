# SPDX-License-Identifier: GPL-2.0-only OR MIT

channel_bench_libs := -lzmq
$(O)/bench/channel_bench: $(O)/obj/tests/bench/queue/round.o
