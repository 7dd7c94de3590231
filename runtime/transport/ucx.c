// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>

#include "common/error.h"
#include "transport/tcp.h"
#include "transport/ucx.h"

/* Found through the run path: libnpuq's is its own folder, and the command's leads there. */
#define PLUGIN_NAME "libnpuq-ucx.so.1"

static const struct npuq_ucx_plugin *plugin;

static void pass_on(enum npuq_log_level level, const char *message)
{
	npuq_log(level, "UCX: %s", message);
}

/* As it is loaded, UCX catches SIGHUP and the signals of a crash, which are the program's. */
static void *open_keeping_signals(const char *path)
{
	static const int signals[] = { SIGHUP, SIGILL, SIGBUS, SIGFPE, SIGSEGV };
	struct sigaction actions[ARRAY_SIZE(signals)];
	void *library;

	for (size_t i = 0; i < ARRAY_SIZE(signals); i++)
		sigaction(signals[i], NULL, &actions[i]);
	library = dlopen(path, RTLD_NOW);
	for (size_t i = 0; i < ARRAY_SIZE(signals); i++)
		sigaction(signals[i], &actions[i], NULL);
	return library;
}

static int load(void)
{
	bool program_has_ucx = dlsym(RTLD_DEFAULT, "ucs_log_push_handler");
	const struct npuq_ucx_plugin *found;
	void *library;

	library = open_keeping_signals(PLUGIN_NAME);
	found = library ? dlsym(library, "npuq_ucx_plugin") : NULL;
	if (!found)
		return npuq_fail(-ELIBACC,
				 "ucx:// needs UCX, and npuq built with UCX's headers at hand: %s",
				 dlerror());
	if (strcmp(found->version, NPUQ_VERSION) != 0)
		return npuq_fail(-ELIBACC, PLUGIN_NAME " is of npuq %s, not " NPUQ_VERSION,
				 found->version);
	if (!program_has_ucx)
		found->take_over_log(pass_on);
	plugin = found;
	return 0;
}

int npuq_ucx_load(void)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	int ret;

	pthread_mutex_lock(&lock);
	ret = plugin ? 0 : load();
	pthread_mutex_unlock(&lock);
	return ret;
}

int npuq_ucx_wrap(struct npuq_stream **stream)
{
	return plugin->wrap(npuq_tcp_fd(*stream), stream);
}
