// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* npuq route. */
#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/resource.h>

#include "group.h"

struct route_options {
	const char *group_name;
	struct npuq_group_opts group;
	struct npuq_route route;
	/* What --from names; null without it. */
	const char **sources;
	struct argument_list arguments;
};

static void store_source(struct argp_state *state, const char *text,
			 const struct command_option *option)
{
	struct route_options *options = option->to;

	if (!options->sources)
		options->sources = calloc(state->argc, sizeof(*options->sources));
	if (options->sources)
		options->sources[options->route.source_count++] = text;
	else
		argp_failure(state, EXIT_FAILURE, ENOMEM, "cannot read the arguments");
}

#define FROM_OPTION(options)                                   \
	PARSED_OPTION(store_source, options, "from", 0, "SRC", \
		      "One of several sources; all arguments are then DST")

static void store_gap_timeout(struct argp_state *state, const char *text,
			      const struct command_option *option)
{
	/* To the library, 0 is the default. */
	*(int64_t *)option->to =
		strcasecmp(text, "never") ? parse_duration(state, text) ?: 1 : NPUQ_FOREVER;
}

/* Gives the route the queues that were named, or exits with a usage error. */
static void take_queues(char *command, struct route_options *options)
{
	struct npuq_route *route = &options->route;

	route->struct_size = sizeof(*route);
	route->sources = options->sources;
	route->destinations = (const char *const *)options->arguments.texts;
	route->destination_count = options->arguments.count;
	if (route->sources)
		return;
	if (!route->destinations)
		exit(fail_usage(command, "name the source queue"));
	route->sources = route->destinations++;
	route->source_count = 1;
	route->destination_count--;
}

/* Exits after a usage error. */
static void read_route(int argc, char **argv, const char *summary, struct route_options *options)
{
	struct npuq_route *route = &options->route;
	bool broadcast = false;
	const struct command_option known[] = {
		FLAG_OPTION(&broadcast, "broadcast", 0, "Each message to every DST; the default"),
		BIT_OPTION(&route->flags, NPUQ_ROUTE_HASH, "hash",
			   "Each message to one DST, by its transaction id"),
		BIT_OPTION(&route->flags, NPUQ_ROUTE_MERGE, "merge",
			   "Take the sources in transaction order"),
		PARSED_OPTION(store_gap_timeout, &route->gap_timeout_ns, "gap-timeout", 0, "TIME",
			      "When to stop waiting for a missing id, or 'never'; default 1s"),
		NUMBER_OPTION(&route->id_stride, 1, UINT64_MAX, "stride", 0, "N",
			      "By how much merged ids rise; default 1"),
		NUMBER32_OPTION(&route->depth, 1, NPUQ_MAX_DEPTH, "depth",
				"For the queues that are missing; default 256"),
		FROM_OPTION(options),
		GROUP_OPTION(&options->group_name),
		GROUP_SETTINGS(&options->group),
		ARGUMENT_LIST(&options->arguments, NULL),
		{},
	};

	*options = (struct route_options){ .group.struct_size = sizeof(options->group) };
	parse_command_line(argc, argv, known, "SRC DST...\n--from=SRC... DST...", summary);
	take_queues(argv[0], options);
	if (!route->destination_count)
		exit(fail_usage(argv[0], "name a destination queue"));
	if (broadcast && route->flags & NPUQ_ROUTE_HASH)
		exit(fail_usage(argv[0], "choose --hash or --broadcast"));
	if (route->flags & NPUQ_ROUTE_MERGE && route->source_count < 2)
		exit(fail_usage(argv[0], "name each queue to merge with --from"));
	if (!(route->flags & NPUQ_ROUTE_MERGE) && (route->gap_timeout_ns || route->id_stride))
		exit(fail_usage(argv[0], "--gap-timeout and --stride need --merge"));
}

/* Each queue that the router waits for takes descriptors. */
static void raise_file_limit(void)
{
	struct rlimit limit;

	if (!getrlimit(RLIMIT_NOFILE, &limit))
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ limit.rlim_max, limit.rlim_max });
}

/* Until a signal, or the group's removal. */
static int serve_group(struct npuq_group *group, const struct npuq_route *own)
{
	struct npuq_router *router;
	int ret, status;

	cancel_on_signal(group);
	if (npuq_router_open(group, own, &router))
		return npuq_group_is_removed(group) ? EXIT_SUCCESS : fail_library();
	do
		ret = npuq_router_run(router, NPUQ_FOREVER);
	while (ret > 0 || ret == -EINTR);
	status = ret == -ECANCELED || ret == -EIDRM ? EXIT_SUCCESS : fail_library();
	npuq_router_close(router);
	return status;
}

static int serve(const struct route_options *options, const struct npuq_route *own)
{
	struct npuq_group *group;
	int status;

	raise_file_limit();
	if (npuq_group_open(options->group_name, &options->group, &group))
		return fail_library();
	do {
		status = serve_group(group, own);
		if (!status && !was_signalled())
			status = follow_group(options->group_name, &options->group, &group);
	} while (!status && !was_signalled());
	return close_group(group, NULL, status);
}

static int run_own(int argc, char **argv)
{
	struct route_options options;
	int status;

	read_route(argc, argv,
		   "Forward messages between queues, until a signal. Missing queues are created."
		   "\vOther forms, each with its own --help:\n"
		   "  npuq route bind SRC DST...      Add routes that last until they are unbound\n"
		   "  npuq route unbind SRC [DST...]  Remove routes\n"
		   "  npuq route query                Show routes and their state\n"
		   "  npuq route run                  Serve the bound routes, until a signal",
		   &options);
	status = serve(&options, &options.route);
	free(options.sources);
	return status;
}

static int run_run(int argc, char **argv)
{
	struct route_options options = { .group.struct_size = sizeof(options.group) };
	const struct command_option known[] = {
		GROUP_OPTION(&options.group_name),
		GROUP_SETTINGS(&options.group),
		{},
	};

	parse_command_line(argc, argv, known, NULL,
			   "Serve the routes that no other router does, until a signal.");
	return serve(&options, NULL);
}

static int change(struct route_options *options,
		  int (*call)(struct npuq_group *group, const struct npuq_route *route))
{
	struct npuq_group *group = NULL;
	int status = EXIT_SUCCESS;

	if (npuq_group_open(options->group_name, &options->group, &group) ||
	    call(group, &options->route))
		status = fail_library();
	free(options->sources);
	return close_group(group, NULL, status);
}

static int bind_and_advise(struct npuq_group *group, const struct npuq_route *route)
{
	struct npuq_route_status *list = NULL;
	int ret = npuq_route_bind(group, route);

	if (!ret && !npuq_route_query(group, route->sources[0], route->destinations[0], &list) &&
	    list && list->state == NPUQ_ROUTE_UNSERVED)
		fputs("npuq: bound; no router serves it yet, and 'npuq route run' would\n", stderr);
	npuq_route_status_free(list);
	return ret;
}

static int run_bind(int argc, char **argv)
{
	struct route_options options;

	read_route(argc, argv,
		   "Add routes that last until they are unbound. Any running router serves them.",
		   &options);
	return change(&options, bind_and_advise);
}

static int run_unbind(int argc, char **argv)
{
	struct route_options options = { .group = { sizeof(options.group), NPUQ_OPEN_EXISTING } };
	const struct command_option known[] = {
		FROM_OPTION(&options),
		GROUP_OPTION(&options.group_name),
		ARGUMENT_LIST(&options.arguments, NULL),
		{},
	};

	parse_command_line(
		argc, argv, known, "SRC [DST...]\n--from=SRC... [DST...]",
		"Remove routes; without DST, all those of SRC. Messages stay in their queues.");
	take_queues(argv[0], &options);
	return change(&options, npuq_route_unbind);
}

static void print_names(const char *set, const char *const *names, uint32_t count)
{
	char shown[4 * NPUQ_QUEUE_NAME_SIZE];

	if (count > 1)
		printf("%s(", set);
	for (uint32_t i = 0; i < count; i++)
		printf("%s%s", i ? ", " : "",
		       npuq_printable(shown, sizeof(shown), names[i], strlen(names[i])));
	if (count > 1)
		putchar(')');
}

static int print_routes(const struct npuq_route_status *list)
{
	if (!list)
		puts("No routes.");
	for (; list; list = list->next) {
		print_names("merge", list->route->sources, list->route->source_count);
		fputs(" -> ", stdout);
		print_names("hash", list->route->destinations, list->route->destination_count);
		printf(": %s", route_state_name(list->state));
		if (list->reason)
			printf(" (%s)", list->reason);
		printf(", %" PRIu64 " waiting, %" PRIu64 " taken", list->waiting, list->taken);
		if (list->route->flags & NPUQ_ROUTE_MERGE)
			printf(", %" PRIu64 " gaps, %" PRIu64 " late", list->gaps, list->late);
		putchar('\n');
	}
	return EXIT_SUCCESS;
}

static int run_query(int argc, char **argv)
{
	const char *group_name = NULL, *source = NULL, *destination = NULL;
	bool json = false;
	struct npuq_route_status *list;
	struct npuq_group *group;
	int status;
	const struct command_option known[] = {
		TEXT_OPTION(&source, "from", 0, "SRC", "Only routes from this queue"),
		TEXT_OPTION(&destination, "to", 0, "DST", "Only routes to this queue"),
		GROUP_OPTION(&group_name),
		JSON_OPTION(&json, "Print JSON"),
		{},
	};

	parse_command_line(argc, argv, known, NULL, "Show routes and their state.");
	if (open_existing_group(group_name, &group))
		return EXIT_FAILURE;
	if (npuq_route_query(group, source, destination, &list))
		return close_group(group, NULL, fail_library());
	status = json ? print_json(json_pack("{s:o}", "routes", routes_json(list))) :
			print_routes(list);
	npuq_route_status_free(list);
	return close_group(group, NULL, status);
}

/* The index of the first argument that is neither the group's option nor its value. */
static int skip_group_option(int argc, char **argv)
{
	if (argc > 3 && (!strcmp(argv[1], "-g") || !strcmp(argv[1], "--group")))
		return 3;
	if (argc > 2 && (!strncmp(argv[1], "-g", 2) || !strncmp(argv[1], "--group=", 8)))
		return strcmp(argv[1], "-g") ? 2 : 1;
	return 1;
}

int run_route(int argc, char **argv)
{
	static const struct command commands[] = {
		{ "bind", .run = run_bind },
		{ "unbind", .run = run_unbind },
		{ "query", .run = run_query },
		{ "run", .run = run_run },
		{},
	};
	int at = skip_group_option(argc, argv);

	for (const struct command *command = commands; at < argc && command->name; command++) {
		char *word = argv[at];

		if (strcmp(command->name, word))
			continue;
		/* "route -g GROUP bind a b" must not forward from a queue called bind. */
		memmove(argv + 2, argv + 1, (at - 1) * sizeof(*argv));
		argv[1] = word;
		return run_command(commands, NULL, argc, argv);
	}
	return run_own(argc, argv);
}
