// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * libnpuq-run, which "npuq run" preloads: it passes calls on to AscendCL, and tells libnpuq of them.
 * It needs only the C library, and runs no code until the first such call.
 */
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "acl/symbol.h"
#include "acl/watcher.h"

#define LIBNPUQ "libnpuq.so.1"
#define ACL_UNSUPPORTED 200006
#define ACL_WAIT_TIMED_OUT 507046

struct aclmdlExecConfigHandle;

static const struct npuq_acl_watcher *watcher;
/* What AscendCL calls of itself, or libnpuq of it, is not the program's doing. */
static __thread bool is_inside;

static void print_warning(enum npuq_log_level level, const char *message)
{
	if (level == NPUQ_LOG_WARNING)
		fprintf(stderr, "npuq: warning: %s\n", message);
}

static void *open_libnpuq_beside(void)
{
	char own[PATH_MAX], path[PATH_MAX + sizeof(LIBNPUQ)];
	Dl_info info;

	if (!dladdr(&watcher, &info) || !realpath(info.dli_fname, own))
		return NULL;
	*strrchr(own, '/') = '\0';
	snprintf(path, sizeof(path), "%s/" LIBNPUQ, own);
	return dlopen(path, RTLD_NOW);
}

/* A program that has loaded libnpuq keeps its own, and its own log. */
static void load_watcher(void)
{
	void *programs = dlopen(LIBNPUQ, RTLD_NOW | RTLD_NOLOAD);
	void *library = programs ?: open_libnpuq_beside();
	typeof(npuq_acl_watcher) *get_watcher;
	typeof(npuq_set_log) *set_log;

	if (!library) {
		fprintf(stderr, "npuq: warning: AscendCL is not watched: %s\n",
			dlerror() ?: "cannot find " LIBNPUQ);
		return;
	}
	get_watcher = dlsym(library, "npuq_acl_watcher");
	set_log = dlsym(library, "npuq_set_log");
	watcher = get_watcher ? get_watcher(NPUQ_VERSION) : NULL;
	if (!watcher)
		print_warning(
			NPUQ_LOG_WARNING,
			"AscendCL is not watched: the program's libnpuq is not " NPUQ_VERSION);
	else if (!programs)
		set_log(print_warning);
}

/* A library that was preloaded after this one comes first. Null if the program has no such call. */
static void *find_real(const char *name, void *_Atomic *cache)
{
	if (!*cache)
		*cache = dlsym(RTLD_NEXT, name) ?: npuq_acl_symbol(name);
	return *cache;
}

/* Whether the call is to be watched. If so, leave() follows. */
static bool enter(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	if (is_inside)
		return false;
	pthread_once(&once, load_watcher);
	is_inside = watcher;
	return is_inside;
}

static int leave(int status)
{
	is_inside = false;
	return status;
}

/*
 * Exports @name. The block that follows is its watched form, in which real() is AscendCL's own.
 * @arguments names the @parameters.
 */
#define UNPACK(...) __VA_ARGS__
#define WRAP(name, parameters, arguments)                                           \
	NPUQ_API int name parameters;                                               \
	static int watch_##name(int (*real)(UNPACK parameters), UNPACK parameters); \
	int name parameters                                                         \
	{                                                                           \
		static void *_Atomic cache;                                         \
		typeof(name) *real = find_real(#name, &cache);                      \
                                                                                    \
		if (!real)                                                          \
			return ACL_UNSUPPORTED;                                     \
		if (!enter())                                                       \
			return real arguments;                                      \
		return leave(watch_##name(real, UNPACK arguments));                 \
	}                                                                           \
	static int watch_##name(int (*real)(UNPACK parameters), UNPACK parameters)

WRAP(aclInit, (const char *settings), (settings))
{
	int status = real(settings);

	if (!status)
		watcher->initialized();
	return status;
}

WRAP(aclrtSetExceptionInfoCallback, (acl_callback_fn callback), (callback))
{
	return watcher->chain_callback(callback) ? 0 : real(callback);
}

static int loaded_file(int status, const uint32_t *id, const char *path)
{
	if (!status)
		watcher->loaded_file(*id, path);
	return status;
}

WRAP(aclmdlLoadFromFile, (const char *path, uint32_t *id), (path, id))
{
	return loaded_file(real(path, id), id, path);
}

WRAP(aclmdlLoadFromFileWithMem,
     (const char *path, uint32_t *id, void *work, size_t work_size, void *weights,
      size_t weights_size),
     (path, id, work, work_size, weights, weights_size))
{
	return loaded_file(real(path, id, work, work_size, weights, weights_size), id, path);
}

static int loaded_bytes(int status, const uint32_t *id, const void *bytes, size_t size)
{
	if (!status)
		watcher->loaded_bytes(*id, (struct npuq_bytes){ bytes, size });
	return status;
}

WRAP(aclmdlLoadFromMem, (const void *bytes, size_t size, uint32_t *id), (bytes, size, id))
{
	return loaded_bytes(real(bytes, size, id), id, bytes, size);
}

WRAP(aclmdlLoadFromMemWithMem,
     (const void *bytes, size_t size, uint32_t *id, void *work, size_t work_size, void *weights,
      size_t weights_size),
     (bytes, size, id, work, work_size, weights, weights_size))
{
	return loaded_bytes(real(bytes, size, id, work, work_size, weights, weights_size), id,
			    bytes, size);
}

WRAP(aclmdlSetConfigOpt,
     (struct aclmdlConfigHandle * config, int option, const void *value, size_t size),
     (config, option, value, size))
{
	int status = real(config, option, value, size);

	if (!status)
		watcher->configured(config, option, value);
	return status;
}

WRAP(aclmdlLoadWithConfig, (const struct aclmdlConfigHandle *config, uint32_t *id), (config, id))
{
	int status = real(config, id);

	if (!status)
		watcher->loaded_config(*id, config);
	return status;
}

/* This and the next tell first, since afterwards another thread may be given the same name. */
WRAP(aclmdlDestroyConfigHandle, (struct aclmdlConfigHandle * config), (config))
{
	watcher->destroying_config(config);
	return real(config);
}

WRAP(aclmdlUnload, (uint32_t id), (id))
{
	watcher->unloading(id);
	return real(id);
}

static int executed(struct npuq_acl_execution *execution, int status)
{
	watcher->executed(execution, status);
	return status;
}

WRAP(aclmdlExecute,
     (uint32_t id, const struct aclmdlDataset *inputs, struct aclmdlDataset *outputs),
     (id, inputs, outputs))
{
	struct npuq_acl_execution *execution = watcher->executing(id, inputs, NULL);

	return executed(execution, real(id, inputs, outputs));
}

WRAP(aclmdlExecuteAsync,
     (uint32_t id, const struct aclmdlDataset *inputs, struct aclmdlDataset *outputs,
      struct aclrtStream *stream),
     (id, inputs, outputs, stream))
{
	struct npuq_acl_execution *execution = watcher->executing(id, inputs, &stream);

	return executed(execution, real(id, inputs, outputs, stream));
}

/* It waits for the model, but the stream may still have to write the inputs when it is called. */
WRAP(aclmdlExecuteV2,
     (uint32_t id, const struct aclmdlDataset *inputs, struct aclmdlDataset *outputs,
      struct aclrtStream *stream, const struct aclmdlExecConfigHandle *settings),
     (id, inputs, outputs, stream, settings))
{
	struct npuq_acl_execution *execution =
		watcher->executing(id, inputs, stream ? &stream : NULL);
	int status = executed(execution, real(id, inputs, outputs, stream, settings));

	if (stream && !status)
		watcher->synchronized(&stream, watcher->synchronizing());
	return status;
}

WRAP(aclmdlExecuteAsyncV2,
     (uint32_t id, const struct aclmdlDataset *inputs, struct aclmdlDataset *outputs,
      struct aclrtStream *stream, const struct aclmdlExecConfigHandle *settings),
     (id, inputs, outputs, stream, settings))
{
	struct npuq_acl_execution *execution = watcher->executing(id, inputs, &stream);

	return executed(execution, real(id, inputs, outputs, stream, settings));
}

static int synchronized(struct aclrtStream *const *stream, uint64_t mark, int status)
{
	if (status != ACL_WAIT_TIMED_OUT)
		watcher->synchronized(stream, mark);
	return status;
}

WRAP(aclrtSynchronizeStream, (struct aclrtStream * stream), (stream))
{
	uint64_t mark = watcher->synchronizing();

	return synchronized(&stream, mark, real(stream));
}

WRAP(aclrtSynchronizeStreamWithTimeout, (struct aclrtStream * stream, int32_t timeout_ms),
     (stream, timeout_ms))
{
	uint64_t mark = watcher->synchronizing();

	return synchronized(&stream, mark, real(stream, timeout_ms));
}

/* WRAP() needs a parameter. */
NPUQ_API int aclrtSynchronizeDevice(void);

int aclrtSynchronizeDevice(void)
{
	static void *_Atomic cache;
	typeof(aclrtSynchronizeDevice) *real = find_real(__func__, &cache);
	uint64_t mark;

	if (!real)
		return ACL_UNSUPPORTED;
	if (!enter())
		return real();
	mark = watcher->synchronizing();
	return leave(synchronized(NULL, mark, real()));
}
