/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* For libnpuq and for the library that "npuq run" preloads, which does not link it. */
#ifndef NPUQ_ACL_SYMBOL_H
#define NPUQ_ACL_SYMBOL_H

#include <dlfcn.h>
#include <stddef.h>

/*
 * Looks in those of CANN's libraries that are loaded. A plug-in's, such as a Python extension's, are
 * out of the global search's sight. The call must outlast the plug-in, so its library is kept.
 */
static inline void *npuq_acl_symbol(const char *name)
{
	static const char *const libraries[] = { "libascendcl.so", "libacl_rt.so", "libacl_mdl.so",
						 "libruntime.so", NULL };
	void *symbol = NULL;

	for (size_t i = 0; !symbol && libraries[i]; i++) {
		void *library = dlopen(libraries[i], RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);

		if (library) {
			symbol = dlsym(library, name);
			dlclose(library);
		}
	}
	return symbol;
}

#endif
