// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* npuq dbg show: choosing the operators. */
#include "command.h"
#include "dbg.h"

#define ANY_ID UINT64_MAX

struct show_options {
	const char *path;
	const char *name;
	uint64_t task, stream, top;
	bool json, details;
};

struct ranked_op {
	uint64_t total;
	uint32_t index;
};

static int compare_indexes(const void *a, const void *b)
{
	uint32_t left = *(const uint32_t *)a, right = *(const uint32_t *)b;

	return (left > right) - (left < right);
}

static int compare_ranks(const void *a, const void *b)
{
	const struct ranked_op *left = a, *right = b;

	if (left->total != right->total)
		return left->total < right->total ? 1 : -1;
	return compare_indexes(&left->index, &right->index);
}

/* In file order. One that has @name both as its own and as an original comes twice. */
static void list_candidates(const struct npuq_dbg *dbg, const char *name, struct op_list *list)
{
	uint32_t count = npuq_dbg_op_count(dbg);

	if (!name) {
		for (list->count = 0; list->count < count; list->count++)
			list->ops[list->count] = list->count;
		return;
	}
	list->count = npuq_dbg_find_name(dbg, name, list->ops, count);
	list->count += npuq_dbg_find_original(dbg, name, list->ops + list->count, count);
	qsort(list->ops, list->count, sizeof(*list->ops), compare_indexes);
}

static int narrow(const struct npuq_dbg *dbg, const struct show_options *options,
		  struct op_list *list, struct ranked_op *ranked)
{
	size_t kept = 0;

	for (size_t i = 0; i < list->count; i++) {
		struct npuq_dbg_op *op;

		if (i && list->ops[i] == list->ops[i - 1])
			continue;
		if (npuq_dbg_op_read(dbg, list->ops[i], &op))
			return fail_library();
		if ((options->task == ANY_ID || op->task_id == options->task) &&
		    (options->stream == ANY_ID || op->stream_id == options->stream))
			ranked[kept++] = (struct ranked_op){ memory_of_op(op).total, list->ops[i] };
		npuq_dbg_op_free(op);
	}
	if (options->top)
		qsort(ranked, kept, sizeof(*ranked), compare_ranks);
	list->count = options->top && options->top < kept ? options->top : kept;
	for (size_t i = 0; i < list->count; i++)
		list->ops[i] = ranked[i].index;
	return EXIT_SUCCESS;
}

static int print_chosen(const struct npuq_dbg *dbg, const struct show_options *options,
			struct op_list list)
{
	bool filtered = options->name || options->task != ANY_ID || options->stream != ANY_ID;
	int ret;

	if (filtered && !list.count)
		return fail("%s: no operator matches%s", options->path,
			    options->name ? "" :
					    "; a device's ids are not the file's, so try --name");
	if (options->json)
		ret = npuq_dbg_print_json(dbg, filtered || options->top ? list.ops : NULL,
					  list.count, stdout);
	else if (options->details || (!options->top && (options->name || options->task != ANY_ID)))
		ret = print_op_details(dbg, list);
	else
		ret = options->top ? print_memory_table(dbg, list) : print_op_table(dbg, list);
	return ret ? fail_library() : EXIT_SUCCESS;
}

static int show(const struct npuq_dbg *dbg, const struct show_options *options)
{
	size_t room = (size_t)npuq_dbg_op_count(dbg) + 1;
	struct op_list list = { calloc(2 * room, sizeof(*list.ops)) };
	struct ranked_op *ranked = calloc(room, sizeof(*ranked));
	int status;

	if (list.ops && ranked) {
		list_candidates(dbg, options->name, &list);
		status = narrow(dbg, options, &list, ranked);
		if (!status)
			status = print_chosen(dbg, options, list);
	} else {
		status = fail("out of memory");
	}
	free(ranked);
	free(list.ops);
	return status;
}

int run_dbg_show(int argc, char **argv)
{
	struct show_options options = { .task = ANY_ID, .stream = ANY_ID };
	struct npuq_dbg *dbg;
	int status;
	const struct command_option known[] = {
		TEXT_OPTION(&options.name, "name", 'n', "NAME",
			    "Only operators with this name or original name"),
		NUMBER_OPTION(&options.task, 0, UINT32_MAX, "task", 't', "ID",
			      "Only this task, by the file's id and not a device's"),
		NUMBER_OPTION(&options.stream, 0, UINT32_MAX, "stream", 's', "ID",
			      "Only this stream, by the file's id"),
		NUMBER_OPTION(&options.top, 1, UINT32_MAX, "top", 0, "N",
			      "Only the N operators that need most memory"),
		FLAG_OPTION(&options.details, "long", 'l',
			    "Show every tensor, as --name and --task do"),
		ARGUMENT(&options.path, FILE_IS_MISSING),
		JSON_OPTION(&options.json, "Print JSON that 'npuq dbg build' takes"),
		{},
	};

	parse_command_line(
		argc, argv, known, "FILE",
		"List the operators in FILE: a .dbg, a compiled .om or a JSON description.");
	if (npuq_dbg_load(options.path, &dbg))
		return fail_library();
	status = show(dbg, &options);
	npuq_dbg_close(dbg);
	return status;
}
