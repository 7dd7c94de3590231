// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* npuq dump reference. ONNX Runtime is Python's to run, so the package does the work. */
#include <unistd.h>

#include "dump.h"

/* With -c, Python would first look for modules in the working folder. */
static const char program[] =
	"import sys\n"
	"sys.path = [folder for folder in sys.path if folder]\n"
	"try:\n"
	"    import npuq.onnx\n"
	"except ImportError as error:\n"
	"    sys.exit(f'npuq: {sys.executable}: {error}; install it, or set NPUQ_PYTHON')\n"
	"npuq.onnx._main(*sys.argv[1:])\n";

int dump_reference(int argc, char **argv)
{
	const char *python = getenv("NPUQ_PYTHON"), *model = NULL, *like = NULL, *out = NULL;
	const struct command_option known[] = {
		TEXT_OPTION(&like, "like", 0, "DUMPS",
			    "A device's dumps, which have the inputs of each step"),
		TEXT_OPTION(&out, "out", 'o', "DIR", "The folder to write to, new or empty"),
		ARGUMENT(&model, "give an ONNX file"),
		{},
	};

	parse_command_line(
		argc, argv, known, "MODEL.onnx --like DUMPS --out DIR",
		"Run an ONNX model on the inputs in a device's dumps, and dump its nodes for "
		"'npuq dump compare'.\v$NPUQ_PYTHON, or else python3, needs npuq, onnx and onnxruntime.");
	if (!like || !out)
		return fail_usage(argv[0], like ? "--out is missing" : "--like is missing");
	if (!python || !*python)
		python = "python3";
	execlp(python, python, "-c", program, model, like, out, NULL);
	return fail("cannot run %s: %m; set NPUQ_PYTHON to a Python that has npuq", python);
}
