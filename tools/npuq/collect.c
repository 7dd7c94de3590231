// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* npuq collect. */
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "collect.h"
#include "group.h"

/* The failures that records alone can explain: each may be tried twice without a pause. */
#define MOST_QUICK_FAILURES (2 * NPUQ_MAX_RECORDS)

struct options {
	const char *group_name;
	struct npuq_collect_opts collect;
	bool once;
	bool wait;
	bool json;
};

void store_level(struct argp_state *state, const char *text, const struct command_option *option)
{
	enum npuq_exception_level level = NPUQ_EXCEPTION_DETAIL;

	while (level && strcasecmp(text, npuq_exception_level_name(level)) != 0)
		level--;
	if (!level)
		argp_error(state, "'%s' is not brief, norm or detail", text);
	*(enum npuq_exception_level *)option->to = level;
}

static void print_line_of_json(const struct npuq_collected *collected)
{
	json_t *json = collected_json(collected);

	json_dumpf(json, stdout, JSON_COMPACT);
	json_decref(json);
	putchar('\n');
}

void print_collected(FILE *to, const struct npuq_collected *collected)
{
	print_safely(to, collected->path);
	fprintf(to, "\n%s\n", collected->summary);
}

static int collect_one(const struct options *options, struct npuq_group *group)
{
	struct npuq_collected *collected;
	int ret = npuq_collect(group, &options->collect, options->once ? 0 : NPUQ_FOREVER,
			       &collected);

	if (ret)
		return ret;
	if (options->json)
		print_line_of_json(collected);
	else
		print_collected(stdout, collected);
	fflush(stdout);
	npuq_collected_free(collected);
	return 0;
}

void report_collect_failure(char *last, size_t size)
{
	if (strncmp(last, npuq_last_error(), size - 1) != 0)
		fail("%s; the record stays pending", npuq_last_error());
	snprintf(last, size, "%s", npuq_last_error());
}

/* Until a signal or the group's removal, or with --once until none is left. */
static int collect_all(const struct options *options, struct npuq_group *group)
{
	char last_failure[1024] = "";
	unsigned int failures = 0;

	while (!was_signalled()) {
		int ret = collect_one(options, group);

		if (ret == -EAGAIN || ret == -EIDRM)
			break;
		if (!ret || ret == -EINTR || ret == -ECANCELED)
			continue;
		report_collect_failure(last_failure, sizeof(last_failure));
		if (++failures % MOST_QUICK_FAILURES)
			continue;
		if (options->once)
			break;
		sleep(1);
	}
	return options->once && failures ? EXIT_FAILURE : EXIT_SUCCESS;
}

static const char *elsewhere_of(const struct options *options)
{
	return options->collect.folder ?: ".";
}

/* Leftovers outlast their group, so with --once they are reason enough to have run. */
static int collect_without_group(const struct options *options)
{
	char why[1024];
	int found;

	snprintf(why, sizeof(why), "%s", npuq_last_error());
	found = npuq_leftovers_collect(elsewhere_of(options));
	if (!found || !options->once)
		return fail("%s", why);
	return found < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

int run_collect(int argc, char **argv)
{
	struct options options = { .collect.struct_size = sizeof(options.collect) };
	/* Creating it here would take the choice of its size and mode from the pipeline. */
	struct npuq_group_opts existing = { sizeof(existing),
					    NPUQ_OPEN_EXISTING | NPUQ_OPEN_OBSERVER };
	struct npuq_group *group = NULL;
	int ret, status;
	const struct command_option known[] = {
		COLLECT_OPTIONS(&options.collect),
		FLAG_OPTION(&options.once, "once", 0,
			    "Write what is pending and exit, instead of waiting for more"),
		FLAG_OPTION(&options.wait, "wait", 'w', "If the group does not exist, wait for it"),
		GROUP_OPTION(&options.group_name),
		JSON_OPTION(&options.json, "Print a line of JSON for each dump"),
		{},
	};

	parse_command_line(
		argc, argv, known, NULL,
		"Write a group's exception records as dumps, and the data dumps that killed processes left. A record stays pending until its dump is on disk.");
	ret = npuq_group_open(options.group_name, &existing, &group);
	if (ret == -ENOENT && !options.wait)
		return collect_without_group(&options);
	if (ret && ret != -ENOENT)
		return fail_library();
	if (ret)
		fail("%s; waiting for it", npuq_last_error());
	if (!options.once && npuq_leftovers_follow(elsewhere_of(&options)))
		return close_group(group, NULL, fail_library());
	if (ret && await_group(options.group_name, NULL, &group))
		return EXIT_FAILURE;
	do {
		cancel_on_signal(group);
		status = collect_all(&options, group);
		if (!options.once && !was_signalled())
			status = follow_group(options.group_name, NULL, &group);
	} while (!status && !options.once && !was_signalled());
	if (options.once && !was_signalled() && npuq_leftovers_collect(elsewhere_of(&options)) < 0)
		status = EXIT_FAILURE;
	return close_group(group, NULL, status);
}
