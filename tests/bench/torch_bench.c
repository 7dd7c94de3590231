// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * What watching and dumping cost a PyTorch model. One process of torch_peers.py does all the rounds,
 * since two differ by more than a watch costs.
 */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "bench.h"

static FILE *peers;

static void start_peers(void)
{
	const char *python = getenv("NPUQ_PYTHON") ?: "/usr/bin/python3";
	int ends[2];
	pid_t pid;

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
		err(1, "socketpair");
	pid = fork();
	if (!pid) {
		dup2(ends[1], STDIN_FILENO);
		dup2(ends[1], STDOUT_FILENO);
		execlp(python, python, "-B", "tests/bench/torch_peers.py", NULL);
	}
	if (pid <= 0)
		err(1, "%s", python);
	close(ends[1]);
	peers = fdopen(ends[0], "r");
	if (!peers)
		err(1, "fdopen");
}

static double measure(const struct bench_row *row, const struct bench_contender *self)
{
	char line[64];

	dprintf(fileno(peers), "%s %s\n", (const char *)row->data, self->name);
	if (!fgets(line, sizeof(line), peers))
		errx(1, "torch_peers.py has failed");
	return strtod(line, NULL);
}

#define WATCH(name, title, model, most)                                    \
	{                                                                  \
		name, title, "ms", true, most, 101, "watch " model,        \
		{                                                          \
			{ "npuq", measure }, { "unwatched", measure },     \
				{ "empty-hooks", measure, .aside = true }, \
		}                                                          \
	}

#define DUMP(name, title, model)                                             \
	{                                                                    \
		name, title, "ms", true, 0.5, 21, "dump " model,             \
		{                                                            \
			{ "npuq", measure }, { "numpy.save", measure },      \
				{ "model-alone", measure, .aside = true },   \
				{ "writing-alone", measure, .aside = true }, \
		}                                                            \
	}

int main(int argc, char **argv)
{
	static const struct bench_row rows[] = {
		WATCH("watch-resnet", "ResNet-18 at batch 1, watched", "resnet18", 1.02),
		WATCH("watch-mobilenet", "MobileNetV3-Small at batch 1, watched",
		      "mobilenet_v3_small", 1.05),
		DUMP("dump-resnet", "every layer of ResNet-18 to files", "resnet18"),
		DUMP("dump-mobilenet", "every layer of MobileNetV3-Small to files",
		     "mobilenet_v3_small"),
	};
	int status;

	bench_init(argc, argv);
	start_peers();
	for (size_t i = 0; i < sizeof(rows) / sizeof(*rows); i++)
		bench_run(&rows[i]);
	fclose(peers);
	return wait(&status) < 0 || status;
}
