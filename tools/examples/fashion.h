/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* What the stages of the example pipeline share. demo.sh runs them. */
#ifndef FASHION_H
#define FASHION_H

#include <err.h>
#include <stdio.h>
#include <time.h>

#include <npuq.h>
#include <zlib.h>

#define SIDE 28
#define PIXELS ((size_t)SIDE * SIDE)
#define CLASSES 10

/* For each class, a weight for every pixel and then a bias. */
typedef float weights_t[CLASSES][PIXELS + 1];

static const struct npuq_tensor_desc raw_image = { NPUQ_DT_UINT8,
						   NPUQ_FORMAT_ND,
						   { 2, { SIDE, SIDE } } };
static const struct npuq_tensor_desc image = { NPUQ_DT_FLOAT,
					       NPUQ_FORMAT_ND,
					       { 2, { SIDE, SIDE } } };

static inline void must(int result)
{
	if (result < 0)
		errx(1, "%s", npuq_last_error());
}

/* Opens one of the data set's files, and skips its header. */
static inline gzFile open_data(const char *folder, const char *set, bool labels)
{
	char path[4096];
	gzFile file;

	snprintf(path, sizeof(path), "%s/%s-%s-ubyte.gz", folder, set,
		 labels ? "labels-idx1" : "images-idx3");
	file = gzopen(path, "rb");
	if (!file || gzseek(file, labels ? 8 : 16, SEEK_SET) < 0)
		err(1, "%s", path);
	return file;
}

static inline void normalise(const uint8_t *from, float *to)
{
	for (size_t i = 0; i < PIXELS; i++)
		to[i] = (float)from[i] / 255;
}

static inline uint64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000ULL + now.tv_nsec;
}

static inline bool is_last(struct npuq_mbuf *mbuf)
{
	struct npuq_flow flow;

	must(npuq_flow_get(mbuf, &flow));
	return flow.flags & NPUQ_FLOW_EOS;
}

static inline void print_notice(enum npuq_log_level level, const char *message)
{
	warnx("%s", message);
}

/* Registers the model, whose operators then go by name, and starts a run of it. */
static inline struct npuq_run *start_run(struct npuq_group *group, struct npuq_dbg_builder *builder)
{
	struct npuq_model *model;
	struct npuq_dbg *dbg;
	struct npuq_run *run;

	/* Dump settings that are ignored, and dumps that are lost, are told this way. */
	npuq_set_log(print_notice);
	must(npuq_dbg_builder_finish(builder, &dbg));
	must(npuq_model_register(group, dbg, NULL, &model));
	must(npuq_run_open(group, model, NULL, &run));
	npuq_model_close(model);
	npuq_dbg_close(dbg);
	return run;
}

#endif
