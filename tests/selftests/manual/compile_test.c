// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: none
/* The manual's examples compile as C and as C++. manual.mk has the one that is kernel code. */
#include <kselftest_harness.h>

#include "helpers.h"

#define HERE "tests/selftests/manual/"
#define EXAMPLES_IN(pages) "mawk -f " HERE "examples.awk " pages
#define MANUAL "README.md $(ls Documentation/*.md | grep -v /drivers.md)"

FIXTURE(language){};

FIXTURE_VARIANT(language)
{
	const char *compiler;
};

FIXTURE_VARIANT_ADD(language, c11){ "cc -x c -std=c11 -D_GNU_SOURCE" };
FIXTURE_VARIANT_ADD(language, cxx11){ "c++ -x c++ -std=c++11" };
FIXTURE_VARIANT_ADD(language, cxx20){ "c++ -x c++ -std=c++20" };

FIXTURE_SETUP(language)
{
}

FIXTURE_TEARDOWN(language)
{
}

static struct run_result run_bash(const char *script)
{
	return run_program((const char *const[]){ "bash", "-o", "pipefail", "-c", script, NULL });
}

/* Compiles what the command @source prints. */
static struct run_result compile(const char *compiler, const char *source)
{
	return run_bash(textf("%s | %s -Wall -Wextra -Werror -O2 -Iruntime/include -include " HERE
			      "context.h -c -o %s -",
			      source, compiler, scratch_path("examples.o")));
}

TEST_F(language, takes_every_example)
{
	struct run_result result = compile(variant->compiler, EXAMPLES_IN(MANUAL));

	EXPECT_EQ(0, result.status) TH_LOG("%s", result.err);
}

TEST_F(language, takes_each_set_of_flags_combined)
{
	struct run_result result = compile(variant->compiler, EXAMPLES_IN(HERE "flags.md"));

	EXPECT_EQ(0, result.status) TH_LOG("%s", result.err);
}

TEST_F(language, names_the_line_of_a_wrong_example)
{
	struct run_result result =
		compile(variant->compiler,
			"printf 'Text\\n```c\\nint unused;\\n```\\n' | " EXAMPLES_IN("/dev/stdin"));

	EXPECT_NE(0, result.status);
	EXPECT_HAS(result.err, "/dev/stdin:3:");
}

TEST(no_block_is_missed)
{
	EXPECT_STREQ(run_bash("cat " MANUAL " | grep -ciE '(```|~~~) *(c|cc|cpp|c\\+\\+)\\>'").out,
		     run_bash(EXAMPLES_IN(MANUAL) " | grep -c '^#line'").out);
}

TEST_HARNESS_MAIN
