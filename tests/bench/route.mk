# SPDX-License-Identifier: GPL-2.0-only OR MIT

route_bench_libs := -lzmq
