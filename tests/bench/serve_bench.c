// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Calls from Python to npuq.serve(). serve_peers.py does the work. */
#include <stddef.h>

#include "bench.h"

static double measure(const struct bench_row *row, const struct bench_contender *self)
{
	return bench_program_figure((const char *const[]){ "/usr/bin/python3", "-B",
							   "tests/bench/serve_peers.py", self->name,
							   row->data, NULL });
}

#define CALLS(name, title, least, bytes)                                                    \
	{                                                                                   \
		name, title, "calls/s", .target = (least), .data = (bytes), .contenders = { \
			{ "npuq", measure },                                                \
			{ "pyzmq-copy", measure },                                          \
			{ "pyzmq-zero-copy", measure },                                     \
			{ "npuq-two-workers", measure, .aside = true }                      \
		}                                                                           \
	}

int main(int argc, char **argv)
{
	static const struct bench_row rows[] = {
		CALLS("small", "one caller, 256 bytes, a short reply", 10, "256"),
		CALLS("tensor", "the same with 3x224x224 floats", 10, "602112"),
		CALLS("frame", "the same with a 1080p frame, copied once", 6, "6220800"),
		CALLS("4k", "the same with a 4K frame", 0, "24883200"),
		{ "resnet", "ResNet-18 on one thread, batches of 8", "images/s", .target = 0.95,
		  .rounds = 3, .data = "resnet",
		  .contenders = { { "npuq", measure }, { "alone", measure } } },
		{ "kill", "from kill -9 until another worker has answered; 10 ms is the aim", "ms",
		  .lower_is_better = true, .rounds = 3, .data = "kill",
		  .contenders = { { "npuq", measure },
				  { "npuq-resnet", measure, .aside = true },
				  { "exit", measure, .aside = true },
				  { "exit-resnet", measure, .aside = true } } },
	};

	bench_init(argc, argv);
	for (size_t i = 0; i < sizeof(rows) / sizeof(*rows); i++)
		bench_run(&rows[i]);
	return 0;
}
