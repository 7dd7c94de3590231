// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Loads the application as Python does an extension, so that AscendCL is not in the global scope. */
#include <dlfcn.h>
#include <err.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
	void *extension = dlopen("application.so", RTLD_NOW | RTLD_LOCAL);
	int (*run)(int argc, char **argv) = extension ? dlsym(extension, "run_application") : NULL;

	if (!run)
		errx(EXIT_FAILURE, "%s", dlerror());
	return run(argc, argv);
}
