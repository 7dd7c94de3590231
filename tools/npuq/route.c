// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* npuq route. */
#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/resource.h>

#include "group.h"

enum {
	OPTION_FROM = OPTION_OWN,
	OPTION_TO,
	OPTION_HASH,
	OPTION_BROADCAST,
	OPTION_MERGE,
	OPTION_GAP_TIMEOUT,
	OPTION_STRIDE,
	OPTION_DEPTH,
};

struct route_options {
	const char *group_name;
	struct npuq_group_opts group;
	struct npuq_route route;
	/* What --from names. */
	const char **sources;
	bool broadcast;
};

static error_t parse_queues(int key, char *arg, struct argp_state *state)
{
	struct route_options *options = state->input;
	struct npuq_route *route = &options->route;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = &options->group_name;
		route->struct_size = sizeof(*route);
		route->sources = options->sources = calloc(state->argc, sizeof(*options->sources));
		if (!options->sources)
			argp_failure(state, EXIT_FAILURE, ENOMEM, "cannot read the arguments");
		return 0;
	case OPTION_FROM:
		options->sources[route->source_count++] = arg;
		return 0;
	case ARGP_KEY_ARGS:
		if (!route->source_count)
			options->sources[route->source_count++] = state->argv[state->next++];
		route->destinations = (const char *const *)state->argv + state->next;
		route->destination_count = state->argc - state->next;
		state->next = state->argc;
		return 0;
	case ARGP_KEY_END:
		if (!route->source_count)
			argp_error(state, "name the source queue");
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static const struct argp_option queues_options[] = {
	{ "from", OPTION_FROM, "SRC", 0, "One of several sources; all arguments are then DST" },
	{},
};
static const struct argp_child name_child[] = { { &group_name_argp }, {} };
static const struct argp queues_argp = { queues_options, parse_queues, .children = name_child };

static error_t parse_route(int key, char *arg, struct argp_state *state)
{
	struct route_options *options = state->input;
	struct npuq_route *route = &options->route;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = options;
		state->child_inputs[1] = &options->group;
		return 0;
	case OPTION_HASH:
		route->flags |= NPUQ_ROUTE_HASH;
		return 0;
	case OPTION_BROADCAST:
		options->broadcast = true;
		return 0;
	case OPTION_MERGE:
		route->flags |= NPUQ_ROUTE_MERGE;
		return 0;
	case OPTION_GAP_TIMEOUT:
		/* To the library, 0 is the default. */
		route->gap_timeout_ns =
			strcasecmp(arg, "never") ? parse_duration(state, arg) ?: 1 : NPUQ_FOREVER;
		return 0;
	case OPTION_STRIDE:
		route->id_stride = parse_number(state, arg, 1, UINT64_MAX);
		return 0;
	case OPTION_DEPTH:
		route->depth = parse_number(state, arg, 1, NPUQ_MAX_DEPTH);
		return 0;
	case ARGP_KEY_END:
		if (!route->destination_count)
			argp_error(state, "name a destination queue");
		if (options->broadcast && route->flags & NPUQ_ROUTE_HASH)
			argp_error(state, "choose --hash or --broadcast");
		if (route->flags & NPUQ_ROUTE_MERGE && route->source_count < 2)
			argp_error(state, "name each queue to merge with --from");
		if (!(route->flags & NPUQ_ROUTE_MERGE) &&
		    (route->gap_timeout_ns || route->id_stride))
			argp_error(state, "--gap-timeout and --stride need --merge");
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static void read_route(int argc, char **argv, const char *summary, struct route_options *options)
{
	static const struct argp_option own[] = {
		{ "broadcast", OPTION_BROADCAST, NULL, 0,
		  "Each message to every DST; the default" },
		{ "hash", OPTION_HASH, NULL, 0, "Each message to one DST, by its transaction id" },
		{ "merge", OPTION_MERGE, NULL, 0, "Take the sources in transaction order" },
		{ "gap-timeout", OPTION_GAP_TIMEOUT, "TIME", 0,
		  "When to stop waiting for a missing id, or 'never'; default 1s" },
		{ "stride", OPTION_STRIDE, "N", 0, "By how much merged ids rise; default 1" },
		{ "depth", OPTION_DEPTH, "N", 0, "For the queues that are missing; default 256" },
		{},
	};
	static const struct argp_child children[] = { { &queues_argp },
						      { &group_settings_argp },
						      {} };
	const struct argp argp = { own, parse_route, "SRC DST...\n--from=SRC... DST...", summary,
				   children };

	argp_parse(&argp, argc, argv, 0, NULL, options);
}

/* Each queue that the router waits for takes descriptors. */
static void raise_file_limit(void)
{
	struct rlimit limit;

	if (!getrlimit(RLIMIT_NOFILE, &limit))
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ limit.rlim_max, limit.rlim_max });
}

static int serve(const struct route_options *options, const struct npuq_route *own)
{
	struct npuq_router *router;
	struct npuq_group *group;
	int ret, status;

	raise_file_limit();
	if (npuq_group_open(options->group_name, &options->group, &group))
		return fail_library();
	cancel_on_signal(group);
	if (npuq_router_open(group, own, &router))
		return close_group(group, NULL, fail_library());
	do
		ret = npuq_router_run(router, NPUQ_FOREVER);
	while (ret > 0 || ret == -EINTR);
	status = ret == -ECANCELED ? EXIT_SUCCESS : fail_library();
	npuq_router_close(router);
	return close_group(group, NULL, status);
}

static int run_own(int argc, char **argv)
{
	struct route_options options = {};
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

static error_t parse_run(int key, char *arg, struct argp_state *state)
{
	struct route_options *options = state->input;

	if (key != ARGP_KEY_INIT)
		return ARGP_ERR_UNKNOWN;
	state->child_inputs[0] = &options->group_name;
	state->child_inputs[1] = &options->group;
	return 0;
}

static int run_run(int argc, char **argv)
{
	static const struct argp_child children[] = { { &group_name_argp },
						      { &group_settings_argp },
						      {} };
	static const struct argp argp = {
		NULL, parse_run, NULL,
		"Serve the routes that no other router does, until a signal.", children
	};
	struct route_options options = {};

	argp_parse(&argp, argc, argv, 0, NULL, &options);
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
	struct route_options options = {};

	read_route(argc, argv,
		   "Add routes that last until they are unbound. Any running router serves them.",
		   &options);
	return change(&options, bind_and_advise);
}

static int run_unbind(int argc, char **argv)
{
	static const struct argp_child children[] = { { &queues_argp }, {} };
	static const struct argp argp = {
		NULL, NULL, "SRC [DST...]\n--from=SRC... [DST...]",
		"Remove routes; without DST, all those of SRC. Messages stay in their queues.",
		children
	};
	struct route_options options = { .group = { sizeof(options.group), NPUQ_OPEN_EXISTING } };

	argp_parse(&argp, argc, argv, 0, NULL, &options);
	return change(&options, npuq_route_unbind);
}

struct query_options {
	const char *group_name;
	const char *source;
	const char *destination;
	bool json;
};

static const char *const state_names[] = {
	[NPUQ_ROUTE_RUNNING] = "running",
	[NPUQ_ROUTE_UNSERVED] = "unserved",
	[NPUQ_ROUTE_BLOCKED] = "blocked",
	[NPUQ_ROUTE_FAULTY] = "faulty",
};

static error_t parse_query(int key, char *arg, struct argp_state *state)
{
	struct query_options *options = state->input;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = &options->group_name;
		state->child_inputs[1] = &options->json;
		return 0;
	case OPTION_FROM:
		options->source = arg;
		return 0;
	case OPTION_TO:
		options->destination = arg;
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static json_t *names_json(const char *const *names, uint32_t count)
{
	json_t *array = json_array();

	for (uint32_t i = 0; i < count; i++)
		json_array_append_new(array, json_c_string(names[i]));
	return array;
}

static json_t *member_json(uint32_t member)
{
	return member ? json_integer(member) : json_null();
}

static json_t *route_json(const struct npuq_route_status *status)
{
	const struct npuq_route *route = status->route;
	json_t *merge = NULL;

	if (route->flags & NPUQ_ROUTE_MERGE)
		merge = json_pack("{s:o?, s:o, s:o, s:o}", "gap_timeout_ns",
				  route->gap_timeout_ns < 0 ? NULL :
							      json_count(route->gap_timeout_ns),
				  "stride", json_count(route->id_stride), "gaps",
				  json_count(status->gaps), "late", json_count(status->late));
	return json_pack("{s:o, s:o, s:b, s:o?, s:s, s:s?, s:o, s:o, s:o, s:o}", "sources",
			 names_json(route->sources, route->source_count), "destinations",
			 names_json(route->destinations, route->destination_count), "hash",
			 route->flags & NPUQ_ROUTE_HASH, "merge", merge, "state",
			 state_names[status->state], "reason", status->reason, "router",
			 member_json(status->router), "owner", member_json(status->owner),
			 "waiting", json_count(status->waiting), "taken",
			 json_count(status->taken));
}

static int print_routes_json(const struct npuq_route_status *list)
{
	json_t *routes = json_array();

	for (; list; list = list->next)
		json_array_append_new(routes, route_json(list));
	return print_json(json_pack("{s:o}", "routes", routes));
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
		printf(": %s", state_names[list->state]);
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
	static const struct argp_option own[] = {
		{ "from", OPTION_FROM, "SRC", 0, "Only routes from this queue" },
		{ "to", OPTION_TO, "DST", 0, "Only routes to this queue" },
		{},
	};
	const struct argp_child children[] = { { &group_name_argp },
					       { JSON_ARGP("Print JSON") },
					       {} };
	const struct argp argp = { own, parse_query, NULL, "Show routes and their state.",
				   children };
	struct query_options options = {};
	struct npuq_route_status *list;
	struct npuq_group *group;
	int status;

	argp_parse(&argp, argc, argv, 0, NULL, &options);
	if (open_existing_group(options.group_name, &group))
		return EXIT_FAILURE;
	if (npuq_route_query(group, options.source, options.destination, &list))
		return close_group(group, NULL, fail_library());
	status = options.json ? print_routes_json(list) : print_routes(list);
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
