/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Exception dumps for an AscendCL application. Every call is thread-safe. */
#ifndef NPUQ_ACL_H
#define NPUQ_ACL_H

#include <npuq/group.h>

struct aclrtExceptionInfo;

/*
 * The hook registers beside the application's exception callback. If a release has no way to, and
 * only the one slot, attaching fails with -EBUSY unless @callback or @no_callback says what is in it.
 */
struct npuq_acl_opts {
	size_t struct_size;
	/* Brackets join a record only in this group. Default: the hook joins the default group. */
	struct npuq_group *group;
	/*
	 * What the application gives to aclrtSetExceptionInfoCallback(). The hook takes its place,
	 * calls it after each fault is recorded, and puts it back on detaching.
	 */
	void (*callback)(struct aclrtExceptionInfo *info);
	/* The application never calls aclrtSetExceptionInfoCallback(). */
	bool no_callback;
	uint8_t reserved[7];
};

/*
 * From now on each device fault fires a trigger with the failing operator and its tensors. @model
 * is the path of an .om, a .dbg or its JSON form, which supplies types, original names and original
 * shapes; it may be null. Call again for each further model, with null or the same @opts (else
 * -EALREADY). Fails with -ENOSYS if the process has not loaded AscendCL, with -EIO if that refuses
 * the callback, and as npuq_dbg_load() does. A forked child has to attach for itself.
 * A fault that comes on a thread without a context is recorded by a thread that lasts only that long.
 */
NPUQ_API int npuq_acl_attach(const char *model, const struct npuq_acl_opts *opts);

/* Waits for a fault that is being recorded, and undoes every attach. Do it before closing @group. */
NPUQ_API void npuq_acl_detach(void);

/* Not for programs: how the library that "npuq run" preloads enters this one, if @version is its own. */
struct npuq_acl_watcher;
NPUQ_API const struct npuq_acl_watcher *npuq_acl_watcher(const char *version);

#endif
