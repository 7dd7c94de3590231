// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* numpy arrays from one Python process to another. python_peers.py does the work. */
#include <stddef.h>

#include "bench.h"

static double measure(const struct bench_row *row, const struct bench_contender *self)
{
	return bench_program_figure((const char *const[]){ "/usr/bin/python3", "-B",
							   "tests/bench/python_peers.py",
							   self->name, row->data, NULL });
}

#define PYZMQ                              \
	{ "pyzmq-copy", measure },         \
	{                                  \
		"pyzmq-zero-copy", measure \
	}

int main(int argc, char **argv)
{
	static const struct bench_row rows[] = {
		{ "large", "1 MiB arrays, filled and checked", "arrays/s", .target = 2,
		  .data = "1048576",
		  .contenders = { { "npuq", measure },
				  PYZMQ,
				  { "fill-alone", measure, .aside = true } } },
		{ "queue", "the same, beside the standard library", "arrays/s", .target = 10,
		  .data = "1048576",
		  .contenders = { { "npuq", measure }, { "multiprocessing", measure } } },
		{ "frame", "arrays of 6 MB, as a 1080p frame has", "arrays/s", .data = "6220800",
		  .contenders = { { "npuq", measure }, PYZMQ, { "multiprocessing", measure } } },
		{ "small", "256-byte arrays", "arrays/s", .data = "256",
		  .contenders = { { "npuq", measure },
				  { "npuq-copy", measure },
				  PYZMQ,
				  { "multiprocessing", measure } } },
	};

	bench_init(argc, argv);
	bench_sort_rounds_by_distance();
	for (size_t i = 0; i < sizeof(rows) / sizeof(*rows); i++)
		bench_run(&rows[i]);
	return 0;
}
