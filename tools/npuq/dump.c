// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* npuq dump: its subcommands, and the options that say what to read. */
#include <ctype.h>
#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "dump.h"

#define PROGRESS_INTERVAL_NS 100000000

/* Starts a hint from an option's text, and returns the part after the tensor. */
static const char *add_hint(struct argp_state *state, struct dump_source *source, const char *text,
			    struct npuq_dump_hint **out)
{
	const char *equals = strchr(text, '=');
	struct npuq_dump_hint *hint;
	char *end;

	if (source->hint_count == MAX_HINTS)
		argp_error(state, "at most %d types and shapes may be given", MAX_HINTS);
	source->hint_texts[source->hint_count] = text;
	*out = hint = &source->hints[source->hint_count++];
	*hint = (struct npuq_dump_hint){ .targeted = equals, .dtype = NPUQ_DT_UNDEFINED };
	if (!equals)
		return text;
	for (; hint->role <= NPUQ_OUTPUT; hint->role++) {
		const char *role = npuq_role_name(hint->role);
		size_t length = strlen(role);

		if (strncasecmp(text, role, length) != 0)
			continue;
		length += strspn(text + length, ".:");
		hint->index = strtoul(text + length, &end, 10);
		if (isdigit((unsigned char)text[length]) && end == equals)
			return equals + 1;
	}
	argp_error(state, "'%.*s' is not a tensor, such as input.0 or output.1",
		   (int)(equals - text), text);
	return NULL;
}

void store_dtype(struct argp_state *state, const char *text, const struct command_option *option)
{
	struct npuq_dump_hint *hint;
	const char *name = add_hint(state, option->to, text, &hint);

	if (npuq_dtype_parse(name, &hint->dtype))
		argp_error(state, "%s", npuq_last_error());
}

void store_shape(struct argp_state *state, const char *text, const struct command_option *option)
{
	struct dump_source *source = option->to;
	struct npuq_dump_hint *hint;
	const char *shape = add_hint(state, source, text, &hint);
	const char *next = shape + strspn(shape, "[( ");
	int64_t *dims = source->hint_dims[hint - source->hints];
	char *end;

	hint->shape.dims = dims;
	for (errno = 0; isdigit((unsigned char)*next) && hint->shape.rank < MAX_HINT_RANK;) {
		dims[hint->shape.rank++] = strtoll(next, &end, 10);
		next = end + strspn(end, "xX, ");
	}
	if (!hint->shape.rank || errno || next[strspn(next, "]) ")])
		argp_error(state, "'%s' is not a shape, such as 1x3x224x224", shape);
}

void store_raw(struct argp_state *state, const char *text, const struct command_option *option)
{
	*(enum npuq_order *)option->to = NPUQ_ORDER_DEVICE;
}

static _Atomic(bool) progress_shown;

void end_progress(void)
{
	if (progress_shown)
		fputs("\r\033[K", stderr);
	progress_shown = false;
}

/* The line leaves the cursor at its start, so that a warning writes over it. */
static void show_progress(void *context, size_t done, size_t total)
{
	static int64_t due;
	int64_t now = monotonic_ns();

	if (now < due)
		return;
	due = now + PROGRESS_INTERVAL_NS;
	fprintf(stderr, "%zu of %zu dumps\033[K\r", done, total);
	progress_shown = true;
}

static void show_problem(void *context, const char *message)
{
	end_progress();
	fail("%s", message);
}

struct listing {
	const char *path;
	const struct npuq_dump_tree_opts *opts;
	struct npuq_dump_tree **tree;
	int status;
};

static void *list_tree(void *context)
{
	struct listing *listing = context;

	if (npuq_dump_tree_open(listing->path, listing->opts, listing->tree))
		listing->status = fail_library();
	return NULL;
}

/* Listing takes one core, so a second tree is listed meanwhile. */
static int list_trees(struct dump_source *source, const struct npuq_dump_tree_opts *opts)
{
	struct listing first = { source->paths[0], opts, &source->trees[0] };
	struct listing second = { source->paths[1], opts, &source->trees[1] };
	pthread_t thread;
	bool meanwhile = second.path && !pthread_create(&thread, NULL, list_tree, &second);

	list_tree(&first);
	if (meanwhile)
		pthread_join(thread, NULL);
	else if (second.path)
		list_tree(&second);
	return first.status | second.status;
}

int open_source(struct dump_source *source)
{
	struct npuq_dump_tree_opts opts = {
		.struct_size = sizeof(opts),
		.hints = source->hints,
		.hint_count = source->hint_count,
		.with_npy = source->with_npy,
		.with_statistics = source->with_statistics,
		.filter_groups = source->filter_groups,
		.problem = show_problem,
		.progress = isatty(STDERR_FILENO) ? show_progress : NULL,
	};

	if (source->dbg_path && npuq_dbg_load(source->dbg_path, &source->dbg))
		return fail_library();
	opts.dbg = source->dbg;
	return list_trees(source, &opts);
}

/* One that is meant for whatever lacks a description may rightly find nothing, and only warns. */
static int check_hint(const struct dump_source *source, size_t index)
{
	const struct npuq_dump_hint *hint = &source->hints[index];
	const char *option = hint->shape.rank ? "--shape" : "--dtype";

	for (size_t i = 0; i < 2 && source->paths[i]; i++)
		if (!source->trees[i] || npuq_dump_tree_hint_matched(source->trees[i], index))
			return EXIT_SUCCESS;
	if (hint->targeted)
		return fail("%s %s: no dump of tensors has an %s %u", option,
			    source->hint_texts[index], npuq_role_name(hint->role), hint->index);
	fail("%s %s changed nothing: no tensor lacks %s", option, source->hint_texts[index],
	     hint->shape.rank ? "a shape that this fits" : "a type");
	return EXIT_SUCCESS;
}

int close_source(struct dump_source *source)
{
	int status = EXIT_SUCCESS;

	for (size_t i = 0; i < source->hint_count; i++)
		status |= check_hint(source, i);
	npuq_dump_tree_close(source->trees[0]);
	npuq_dump_tree_close(source->trees[1]);
	npuq_dbg_close(source->dbg);
	return status;
}

int run_dump(int argc, char **argv)
{
	static const struct command commands[] = {
		{ "show", "Describe dumps: operator, tensors, a few values", dump_show },
		{ "stats", "List statistics, and find the first NaN or infinity", dump_stats },
		{ "export", "Write tensors as .npy files in their original layout", dump_export },
		{ "compare", "Find the first operator that leaves a reference", dump_compare },
		{ "reference", "Dump an ONNX model on the inputs in a device's dumps",
		  dump_reference },
		{},
	};

	return run_command(commands, "Read dump files, CANN's or npuq's.", argc, argv);
}
