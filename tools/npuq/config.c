// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* npuq config */
#include "config.h"

int run_config(int argc, char **argv)
{
	static const struct command commands[] = {
		{ "check", "Say what an acl.json would do", run_config_check },
		{},
	};

	return run_command(commands, "Dump settings, in CANN's acl.json.", argc, argv);
}
