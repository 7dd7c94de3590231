// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* npuq channel. */
#include <errno.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "channel.h"
#include "group.h"

#define SECOND 1000000000LL
#define URL_SIZE 512
/* A signal that comes just before a sleep is noticed this late. */
#define LONGEST_SLEEP_NS (SECOND / 2)

struct options {
	enum npuq_channel_role role;
	struct queue_options queue;
	struct npuq_endpoint_opts endpoint;
	struct npuq_channel_opts channel;
	char **names;
	unsigned int count;
	const char *url;
	/* With the port that a receiver was given, which it keeps in a new group. */
	char bound_url[URL_SIZE];
	int64_t drain_ns;
	int64_t report_ns;
	bool json;
};

/* To the library, 0 is the default. */
static void store_limit(struct argp_state *state, const char *text,
			const struct command_option *option)
{
	*(uint64_t *)option->to = parse_duration(state, text) ?: 1;
}

static int open_channels(struct options *options, struct npuq_group *group,
			 struct npuq_endpoint *endpoint, struct npuq_channel **channels)
{
	struct npuq_channel_opts opts = options->channel;

	for (unsigned int i = 0; i < options->count; i++, opts.tag++) {
		struct npuq_queue *queue;

		/* This creates the queue with the settings given. */
		if (npuq_queue_open(group, options->names[i], &options->queue.queue, &queue))
			return fail_library();
		npuq_queue_close(queue);
		if (npuq_channel_open(endpoint, options->role, options->names[i], options->url,
				      &opts, &channels[i]))
			return fail_library();
		snprintf(options->bound_url, URL_SIZE, "%s", npuq_channel_url(channels[i]));
		options->url = options->bound_url;
	}
	if (options->role == NPUQ_RECEIVER)
		fprintf(stderr, "npuq: listening on %s\n", npuq_channel_url(channels[0]));
	return EXIT_SUCCESS;
}

static void report(const struct options *options, struct npuq_endpoint *endpoint,
		   struct npuq_channel **channels)
{
	for (unsigned int i = 0; i < options->count; i++)
		print_channel(endpoint, channels[i], options->role, options->names[i],
			      options->json);
	fflush(stdout);
}

/* Until a signal, or the group's removal. */
static int carry(const struct options *options, struct npuq_endpoint *endpoint,
		 struct npuq_channel **channels)
{
	int64_t report_at = monotonic_ns() + options->report_ns, sleep_ns = LONGEST_SLEEP_NS;

	if (options->report_ns && options->report_ns < sleep_ns)
		sleep_ns = options->report_ns;
	while (!was_signalled()) {
		int ret = npuq_endpoint_run(endpoint, sleep_ns);

		if (ret == -EIDRM)
			break;
		if (ret && ret != -ETIMEDOUT && ret != -EINTR)
			return fail_library();
		if (options->report_ns && monotonic_ns() >= report_at) {
			report(options, endpoint, channels);
			report_at = monotonic_ns() + options->report_ns;
		}
	}
	return EXIT_SUCCESS;
}

/* What a removed group still has goes across first, for as long as any of it moves. */
static void send_remains(const struct options *options, struct npuq_channel **channels)
{
	uint64_t before, left = UINT64_MAX;

	do {
		before = left;
		left = 0;
		for (unsigned int i = 0; i < options->count && !was_signalled(); i++) {
			uint64_t its = 0;

			npuq_channel_drain(channels[i], options->drain_ns, &its);
			left += its;
		}
	} while (left && left < before);
}

/* What is left stays in the sender's queue, which is no failure; the report counts it. */
static void wind_down(const struct options *options, struct npuq_channel **channels)
{
	int64_t deadline = monotonic_ns() + options->drain_ns;

	for (unsigned int i = 0; i < options->count; i++) {
		struct npuq_channel_stats stats = { sizeof(stats) };
		int64_t left_ns = deadline - monotonic_ns();

		npuq_channel_drain(channels[i], left_ns > 0 ? left_ns : 0, NULL);
		npuq_channel_stats(channels[i], &stats);
		if (stats.state != NPUQ_LINK_REFUSED)
			npuq_channel_stop(channels[i]);
	}
}

static int serve_group(struct options *options, struct npuq_group *group)
{
	struct npuq_channel **channels = calloc(options->count, sizeof(struct npuq_channel *));
	struct npuq_endpoint *endpoint = NULL;
	int status;

	if (!channels)
		return fail("out of memory");
	status = npuq_endpoint_open(group, &options->endpoint, &endpoint) ?
			 fail_library() :
			 open_channels(options, group, endpoint, channels);
	if (!status) {
		status = carry(options, endpoint, channels);
		if (options->role == NPUQ_SENDER && npuq_group_is_removed(group))
			send_remains(options, channels);
		wind_down(options, channels);
		report(options, endpoint, channels);
	}
	npuq_endpoint_close(endpoint);
	free(channels);
	return status;
}

static int serve(struct options *options)
{
	struct npuq_group *group;
	int status;

	if (npuq_group_open(options->queue.group_name, &options->queue.group, &group))
		return fail_library();
	do {
		status = serve_group(options, group);
		if (!status && !was_signalled())
			status = follow_group(options->queue.group_name, &options->queue.group,
					      &group);
	} while (!status && !was_signalled());
	return close_group(group, NULL, status);
}

/* Each sender takes a descriptor, and over UCX about sixteen. */
static void raise_descriptor_limit(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit))
		return;
	limit.rlim_cur = limit.rlim_max;
	setrlimit(RLIMIT_NOFILE, &limit);
}

static int run_end(enum npuq_channel_role role, const char *summary, int argc, char **argv)
{
	struct options options = {
		.role = role,
		.queue.group.struct_size = sizeof(options.queue.group),
		.queue.queue.struct_size = sizeof(options.queue.queue),
		.endpoint.struct_size = sizeof(options.endpoint),
		.channel.struct_size = sizeof(options.channel),
		.drain_ns = SECOND,
		.report_ns = 30 * SECOND,
	};
	struct argument_list arguments = {};
	const struct command_option name =
		TEXT_OPTION(&options.channel.name, "name", 0, "NAME",
			    "What the receiver calls this sender; default HOST/GROUP/QUEUE");
	const struct command_option senders = NUMBER32_OPTION(
		&options.channel.senders, 1, NPUQ_MAX_SENDERS, "senders",
		"How many senders must end their streams to end a queue's; default those that have linked");
	const struct command_option known[] = {
		TEXT_OPTION(&options.endpoint.key_file, "key", 'k', "FILE",
			    "The key that both ends have"),
		BIT_OPTION(&options.endpoint.flags, NPUQ_PLAINTEXT, "plaintext",
			   "Use no key: whoever reaches the port can send and read messages"),
		NUMBER32_OPTION(
			&options.channel.tag, 0, UINT32_MAX, "tag",
			"The first queue's tag, the same at both ends; further queues count on; default 0"),
		NUMBER32_OPTION(&options.endpoint.rank, 0, UINT32_MAX, "rank",
				"This host's number; default 0"),
		NUMBER32_OPTION(&options.channel.peer_rank, 0, UINT32_MAX, "peer-rank",
				"The other host's number; default 0"),
		NUMBER_OPTION(&options.channel.depth, 1, NPUQ_MAX_DEPTH, "window", 0, "N",
			      "The most messages under way; default the queue's depth"),
		role == NPUQ_SENDER ? name : senders,
		PARSED_OPTION(store_limit, &options.endpoint.silence_ns, "silence", 0, "TIME",
			      "Cut a link that is silent this long; default 10s"),
		PARSED_OPTION(store_limit, &options.endpoint.slow_ns, "slow", 0, "TIME",
			      "Report messages that take this long; default 500ms"),
		TIME_OPTION(&options.drain_ns, "drain", 0,
			    "After a signal, the time for messages to get through; default 1s"),
		TIME_OPTION(&options.report_ns, "report", 0,
			    "Print statistics this often, or with 0 only at the end; default 30s"),
		QUEUE_OPTIONS(&options.queue),
		JSON_OPTION(&options.json, "Print statistics as JSON, one line for each channel"),
		ARGUMENT_LIST(&arguments, QUEUE_IS_MISSING),
		{},
	};

	parse_command_line(argc, argv, known, "QUEUE... URL", summary);
	if (arguments.count < 2)
		return fail_usage(argv[0], "give a QUEUE and a URL such as tcp://HOST:PORT");
	if (!options.endpoint.key_file == !options.endpoint.flags)
		return fail_usage(
			argv[0],
			"give either --key FILE, made by 'npuq channel keygen', or --plaintext");
	options.names = arguments.texts;
	options.count = arguments.count - 1;
	options.url = arguments.texts[options.count];
	/* A cancelled group could not drain. */
	cancel_on_signal(NULL);
	/* Messages must keep moving when whoever read the reports has gone. */
	signal(SIGPIPE, SIG_IGN);
	raise_descriptor_limit();
	return serve(&options);
}

static int run_sender(int argc, char **argv)
{
	return run_end(
		NPUQ_SENDER,
		"Carry each QUEUE's messages to the receiver at URL, until a signal. URL is tcp://HOST:PORT or ucx://HOST:PORT. Queues and their group are created if they are missing.",
		argc, argv);
}

static int run_receiver(int argc, char **argv)
{
	return run_end(
		NPUQ_RECEIVER,
		"Listen at URL and put the messages of any number of senders in each QUEUE, until a signal. URL is tcp://HOST:PORT or ucx://HOST:PORT. Queues and their group are created if they are missing.",
		argc, argv);
}

static int run_keygen(int argc, char **argv)
{
	char key[NPUQ_KEY_TEXT_SIZE];
	struct stat output;

	parse_command_line(argc, argv, &(struct command_option){}, NULL,
			   "Print a new key. If the output is a file, it is made private.");
	if (npuq_key_generate(key))
		return fail_library();
	if (!fstat(STDOUT_FILENO, &output) && S_ISREG(output.st_mode) &&
	    fchmod(STDOUT_FILENO, output.st_mode & S_IRWXU))
		fprintf(stderr, "npuq: warning: cannot make the key's file private: %m\n");
	puts(key);
	return EXIT_SUCCESS;
}

int run_channel(int argc, char **argv)
{
	static const struct command commands[] = {
		{ "keygen", "Print a new key", run_keygen },
		{ "send", "Carry a queue's messages to another host", run_sender },
		{ "recv", "Listen for other hosts' messages", run_receiver },
		{},
	};

	return run_command(commands, "Carry queues between hosts, with nothing lost.", argc, argv);
}
