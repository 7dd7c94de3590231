/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * What to dump, in CANN's words: acl.json, ge.exec.* options and the environment.
 * Documentation/dump-config.md has the rules. Every call here is thread-safe.
 */
#ifndef NPUQ_DUMP_CONFIG_H
#define NPUQ_DUMP_CONFIG_H

#include <npuq/dump.h>
#include <npuq/run.h>

/*
 * All that most programs need: reads the acl.json at @path and makes it the override, as
 * npuq_dump_set_override() does. Setting $NPUQ_DUMP_CONFIG does the same without a call.
 */
NPUQ_API int npuq_dump_configure(const char *path);

struct npuq_dump_counters {
	size_t struct_size;
	/* Since the process began, in dumps of one operator. */
	uint64_t written;
	uint64_t dropped;
	uint64_t failed;
	/* How often an operator had to wait for the writer. */
	uint64_t waits;
};

/*
 * Returns once the dump of every operator that has ended is on disk. Fails with the error of the
 * first dump that could not be written since the previous flush. @counters may be null, and is
 * filled in either way. It does all that the next does, and then syncs.
 */
NPUQ_API int npuq_dump_flush(struct npuq_dump_counters *counters);

/*
 * For a process that is about to call _exit() or exec. Writes its waiting dumps, and any that killed
 * processes of its user have left, without syncing them. npuq_group_close() and exit() do the same in
 * a process that has had dumps on. Without any of these its dumps are left for another to write.
 */
NPUQ_API void npuq_dump_finish(void);

enum npuq_dump_kind {
	NPUQ_DUMP_OFF,
	NPUQ_DUMP_DATA,
	NPUQ_DUMP_OVERFLOW,
	NPUQ_DUMP_WATCHER,
	/* An exception level and nothing else. */
	NPUQ_DUMP_EXCEPTION,
};

enum npuq_exception_level {
	/* Nobody has chosen. Records are captured all the same, and a collector writes norm. */
	NPUQ_EXCEPTION_UNSET,
	NPUQ_EXCEPTION_BRIEF,
	NPUQ_EXCEPTION_NORM,
	NPUQ_EXCEPTION_DETAIL,
};

/*
 * What would be done with an operator that began now with @opts, whose operands do not matter, so
 * that a caller can spare itself fetching them. Only for the thread that begins @run's operators.
 */
NPUQ_API enum npuq_dump_kind npuq_run_dump_kind(struct npuq_run *run,
						const struct npuq_op_opts *opts);

/* "brief", "norm" or "detail"; otherwise null. */
NPUQ_API const char *npuq_exception_level_name(enum npuq_exception_level level);

/* Checked settings. Only the library makes one, it never changes, and it may grow at its end. */
struct npuq_dump_config {
	enum npuq_dump_kind kind;
	enum npuq_exception_level exception_level;
	/* As written, less an address prefix. It may be null. */
	const char *path;
	/* Such as "0|5-10"; empty for every step. */
	const char *steps;
	bool inputs, outputs;
	/* Whether the operators of models are dumped, and those that run without a model. */
	bool models, single_ops;
	/* Whether that is every operator of every model. */
	bool every_op;
	/* NPUQ_STATS_ flags, or zero for tensors. */
	uint32_t statistics;
	/* For a device: 1 for AI Core overflow, 2 for atomic add, 3 for both. */
	uint32_t overflow_mask;
	/* Whether to drop dumps, instead of waiting, once @memory bytes of them are unwritten. */
	bool drop;
	uint64_t memory;
	/* The bytes of tensors that one process may dump; zero for no limit. */
	uint64_t budget;
	/* Sentences on what is ignored or taken differently. Both lists end with null. */
	const char *const *notes;
	/* The settings that only CANN's own runtime can honour. */
	const char *const *vendor_only;

	/* The rest is filled in by npuq_dump_config_get() and npuq_dump_config_preview(). */

	/* "<absolute path>/<time when configured>", or null if no operator is dumped. */
	const char *root;
	/* The absolute folder that holds extra-info/data-dump. */
	const char *exception_path;
	/* Negative for none. */
	int64_t worker;
};

/*
 * Reads an acl.json, and creates nothing. Text that is not JSON fails with -EBADMSG, too much of it
 * with -EFBIG, and a refused setting with -EINVAL and an error that names the key.
 */
NPUQ_API int npuq_dump_config_load(const char *path, const struct npuq_dump_config **out);
NPUQ_API int npuq_dump_config_parse(const char *json, size_t size,
				    const struct npuq_dump_config **out);

/* Such as { "ge.exec.enableDump", "1" }. Options that are not about dumps are passed over. */
struct npuq_option {
	const char *name;
	const char *value;
};

NPUQ_API int npuq_dump_config_from_options(const struct npuq_option *options, size_t count,
					   const struct npuq_dump_config **out);

/* The same for a worker process: every operator's tensors, under <dumpPath>/pid<P>/device<D>. */
NPUQ_API int npuq_dump_config_for_worker(const struct npuq_option *options, size_t count,
					 const struct npuq_dump_config **out);

/*
 * Gives what would be in force if @config were the only settings in this environment and working
 * folder, or fails as applying it would. It creates and changes nothing.
 */
NPUQ_API int npuq_dump_config_preview(const struct npuq_dump_config *config,
				      const struct npuq_dump_config **out);

/* Releases what any call here gave. @config may be null, and may still be in force. */
NPUQ_API void npuq_dump_config_free(const struct npuq_dump_config *config);

/*
 * Puts @config above the settings of every session, from the next operator on, and creates its
 * folder. Null, or a configuration that enables nothing, removes the override and its exception
 * level. One with only an exception level leaves the override alone. A failure changes nothing.
 */
NPUQ_API int npuq_dump_set_override(const struct npuq_dump_config *config);

/* The override, which the caller frees, or null. */
NPUQ_API const struct npuq_dump_config *npuq_dump_get_override(void);

/* Stands for every session that has no settings of its own, as CANN's global options do. */
#define NPUQ_ANY_SESSION UINT64_MAX

/*
 * Gives @session its settings, and creates their folder. They yield to the override, except that
 * options which set enableDump or enableDumpDebug outrank an override that is older. A session that
 * has settings keeps them, and this fails with -EEXIST.
 */
NPUQ_API int npuq_dump_session_add(uint64_t session, const struct npuq_dump_config *config);

/* Forgets the session's settings and worker id. The override and other sessions stay. */
NPUQ_API void npuq_dump_session_remove(uint64_t session);

/* Puts pid and @worker in the session's paths, whichever settings are in force. */
NPUQ_API int npuq_dump_session_set_worker(uint64_t session, uint32_t worker);

/* Sets dump_op_switch in the settings in force for @session; -ENOENT if they dump no data. */
NPUQ_API int npuq_dump_session_set_single_ops(uint64_t session, bool on);

/* What this process has in force for @session, environment included. The caller frees it. */
NPUQ_API int npuq_dump_config_get(uint64_t session, const struct npuq_dump_config **out);

/*
 * Arms a running group: from their next operator on, its members follow @config, which must come
 * from a file, instead of their own settings. Null gives them their own back. A relative path is
 * taken from this process's working folder, and created. The settings last as long as the group.
 * -ENOBUFS if it has no room for them; a failure changes nothing.
 */
NPUQ_API int npuq_dump_apply(struct npuq_group *group, const struct npuq_dump_config *config);

/*
 * What was applied to @group, which the caller frees, or -ENOENT. Its exception_path is null where
 * each process keeps its own.
 */
NPUQ_API int npuq_dump_get_applied(struct npuq_group *group, const struct npuq_dump_config **out);

/*
 * Says that the device saw an overflow in @op, which is open. If overflow dumps are on, it is dumped
 * at its end with @status in its Opdebug file, whatever its outputs hold. A @status of 0 is
 * written as 1, since CANN's tool takes 0 for no overflow.
 */
NPUQ_API int npuq_op_flag_overflow(const struct npuq_op *op, uint32_t status);

/*
 * For a runtime that drives a dumper on the device. Each function may be null. They are called one
 * at a time, by the thread that made the change, and may query settings but not change them.
 */
struct npuq_dump_listener {
	size_t struct_size;
	void *context;
	/* An override that dumps operators has come into force, perhaps in place of another. */
	void (*load)(void *context, const struct npuq_dump_config *config);
	/* It has been removed. */
	void (*unload)(void *context, const struct npuq_dump_config *config);
	/*
	 * A session that dumps is being added, and a negative errno refuses it. @config is null when
	 * the last such session has gone.
	 */
	int (*switch_device)(void *context, const struct npuq_dump_config *config);
};

/*
 * Replaces the listener, or with null removes it. A new one is told of what is already in force; if
 * it refuses, the old one stays.
 */
NPUQ_API int npuq_dump_set_listener(const struct npuq_dump_listener *listener);

NPUQ_API bool npuq_dump_config_has_step(const struct npuq_dump_config *config, uint64_t step);

/* What becomes of one operator. */
struct npuq_dump_choice {
	/* It is dumped; with overflow, checked; with a watcher, followed by a look at the watched. */
	bool selected;
	bool watched;
	/* Bit N is set if a blacklist drops input or output N. */
	uint64_t dropped_inputs, dropped_outputs;
};

/* Settings applied to one model. It points into neither of them. */
struct npuq_dump_selection {
	/* By operator index. */
	const struct npuq_dump_choice *ops;
	uint32_t op_count;
	/* The model is selected as a whole, and so is a task that it does not describe. */
	bool whole;
	/* Sentences such as "dump_list[0].layer[2]: 'pool' matches nothing", ending with null. */
	const char *const *unmatched;
};

/*
 * model_name is matched against the name in @dbg and, unless it is null, against @file_name: the
 * model's file, without folder and extension.
 */
NPUQ_API int npuq_dump_select(const struct npuq_dump_config *config, const struct npuq_dbg *dbg,
			      const char *file_name, const struct npuq_dump_selection **out);

/* @selection may be null. */
NPUQ_API void npuq_dump_selection_free(const struct npuq_dump_selection *selection);

/* One loading of a model on a device. */
struct npuq_op_mapping_opts {
	size_t struct_size;
	const char *file_name;
	uint32_t device;
	uint32_t model_id;
	/* Device addresses of the step counters, or zero. */
	uint64_t step_id_address, iterations_per_loop_address, loop_cond_address;
	/* Tells the dumper to forget the model. */
	bool unload;
	/*
	 * Called for each selected task, with the ids and addresses of the .dbg. It may put the
	 * device's in their place, in @op and in its @inputs and @outputs.
	 */
	void (*place)(void *context, uint32_t index, struct npuq_dbg_op *op,
		      struct npuq_dbg_tensor *inputs, struct npuq_dbg_tensor *outputs);
	void *context;
};

/*
 * Encodes the OpMappingInfo message that tells CANN's device-side dumper what to dump. @config has
 * a root, or this fails with -EINVAL. The caller frees @bytes with free().
 */
NPUQ_API int npuq_dump_op_mapping(const struct npuq_dump_config *config, const struct npuq_dbg *dbg,
				  const struct npuq_op_mapping_opts *opts, uint8_t **bytes,
				  size_t *size);

#endif
