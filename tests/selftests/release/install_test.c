// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: embedded
/* What "make install install-dkms" left in the build's stage folder; see tests/packages/. */
#include <kselftest_harness.h>

#include "helpers.h"

#ifdef __SANITIZE_ADDRESS__
#define SANITIZER "-fsanitize=address,undefined"
#else
#define SANITIZER ""
#endif

#define STRICT "-Wall -Wextra -Werror $(pkg-config --cflags npuq)"

/* Runs bash in an empty folder, on the installed files. $tree is the source tree. */
static struct run_result run_script(const char *script)
{
	static const char setup[] =
		"set -eo pipefail; tree=$PWD; cd \"$0\"\n"
		"stage=$(realpath \"$(dirname \"$(command -v npuq)\")/../stage\")\n"
		"prefix=$stage/opt/npuq; PATH=$prefix/bin:$PATH\n"
		"export PKG_CONFIG_SYSROOT_DIR=$stage PKG_CONFIG_LIBDIR=$prefix/lib64/pkgconfig\n";

	return run_program((const char *const[]){ "bash", "-c", textf("%s%s", setup, script),
						  scratch_folder(), NULL });
}

#define EXPECT_PRINTS(expected, script)                        \
	do {                                                   \
		struct run_result result = run_script(script); \
                                                               \
		EXPECT_STREQ("", result.err);                  \
		EXPECT_STREQ(expected, result.out);            \
		EXPECT_EQ(0, result.status);                   \
	} while (0)

TEST(the_example_builds_with_pkg_config_alone_and_runs)
{
	EXPECT_PRINTS("from C\n", "for language in c c++; do cc -x $language " SANITIZER " " STRICT
				  " -o $language $prefix/share/doc/npuq/examples/hello.c"
				  " $(pkg-config --libs npuq); done\n"
				  "export LD_LIBRARY_PATH=$prefix/lib64; ./c 'from C'; ./c++");
}

#define CMAKE                                                                    \
	"export MAKEFLAGS= CXXFLAGS='" SANITIZER "'\n"                           \
	"configure() { cmake -S $tree/tests/packages/cmake -B . -DWANTED=\"$1\"" \
	" -Dnpuq_DIR=$prefix/lib64/cmake/npuq -DPROGRAM=$prefix/share/doc/npuq/examples/hello.c; }\n"

TEST(a_cxx_program_builds_with_cmake_and_runs)
{
	EXPECT_PRINTS("from CMake\n", CMAKE "configure >log; cmake --build . >log\n"
					    "./hello 'from CMake'; ./hello");
}

TEST(cmake_takes_only_a_version_that_serves)
{
	EXPECT_PRINTS(
		"yes yes no no yes yes no no ", CMAKE
		"v=" NPUQ_VERSION "\n"
		"for wanted in ${v%%.*} \"$v;EXACT\" $v.1 99 0.1...99 0.1...$v \"0.1...<$v\" 0.1...0.1.9; do\n"
		"configure $wanted &>log && echo -n 'yes ' || echo -n 'no '; done");
}

/* A library that is loaded late gets this from a small reserve, which all such libraries share. */
TEST(the_library_has_only_a_few_words_of_thread_local_storage)
{
	EXPECT_PRINTS(
		"",
		"size=$(readelf -lW $prefix/lib64/libnpuq.so | awk '$1 == \"TLS\" { print $6 }')\n"
		"((size > 0 && size <= 64)) || echo $((size))");
}

TEST(each_header_compiles_alone_as_c_and_as_cxx)
{
	EXPECT_PRINTS("", "headers=$(find $prefix/include -name '*.h')\n"
			  "cc -x c -std=c11 -fsyntax-only " STRICT " $headers\n"
			  "c++ -x c++ -std=c++11 -fsyntax-only " STRICT " $headers\n"
			  "c++ -x c++ -std=c++20 -fsyntax-only " STRICT " $prefix/include/npuq.h");
}

TEST(of_uapi_only_the_abi_is_public)
{
	EXPECT_PRINTS("head.h\nioctl.h\nrecord.h\ntensor.h\nuring.h\n",
		      "ls $prefix/include/npuq/uapi/");
}

TEST(the_library_exports_what_the_headers_declare_with_a_version)
{
	EXPECT_PRINTS(
		"libnpuq.so.1\n",
		"cc -E -P $(pkg-config --cflags npuq) $prefix/include/npuq.h | tr -d '\\n' |"
		" grep -oP 'visibility\\(\"default\"\\)\\)\\)[^;]*?\\Knpuq_\\w+(?=\\()' |"
		" sort >declared\n"
		"nm -D --defined-only $prefix/lib64/libnpuq.so |"
		" awk '$2 != \"A\" { if (!sub(/@@NPUQ_.*/, \"\")) $3 = $3 \"@\"; print $3 }' |"
		" sort | diff declared -\n"
		"objdump -p $prefix/lib64/libnpuq.so | awk '/SONAME/ { print $2 }'");
}

TEST(no_struct_that_may_grow_ends_in_padding)
{
	/* The compiler names the line that closes the struct. The last one must be found. */
	EXPECT_PRINTS(
		"struct padded {\n",
		"printf '#include <npuq.h>\\nstruct padded {\\nsize_t struct_size;\\n"
		"bool last;\\n};\\n' >all.c\n"
		"LC_ALL=C cc -fsyntax-only -Wpadded $(pkg-config --cflags npuq) all.c 2>&1 |"
		" grep 'padding struct size' | while IFS=: read -r file line _; do"
		" awk -v last=$line '/^struct/ { name = $0; grows = 0 } /struct_size;/ { grows = 1 }"
		" NR == last && grows { print name }' $file; done");
}

TEST(ucx_is_loaded_on_demand_from_beside_the_library)
{
	EXPECT_PRINTS("/lib64/libnpuq-ucx.so.1\n",
		      "if ldd $prefix/bin/npuq | grep libuc; then exit 1; fi\n"
		      "LD_DEBUG=files npuq channel recv q ucx://127.0.0.1:0 --plaintext &>log &\n"
		      "until grep -qs 'listening on' log; do kill -0 $!; sleep 0.05; done\n"
		      "kill $!; wait $!\n"
		      "sed -n \"s|.*calling init: $prefix/bin/..\\(.*ucx\\)|\\1|p\" log");
}

TEST(run_preloads_the_installed_library_which_needs_only_libc)
{
	EXPECT_PRINTS(
		"/lib64/libnpuq-run.so.1\n",
		"file=$(npuq run printenv LD_PRELOAD 2>/dev/null)\n"
		"if objdump -p $file | grep NEEDED | grep -vE 'lib(c|dl|pthread)\\.|ld-'; then exit 1; fi\n"
		"echo ${file#$(realpath $prefix)}");
}

TEST(every_file_gives_the_same_version)
{
	EXPECT_PRINTS(NPUQ_VERSION "\n",
		      "{ pkg-config --modversion npuq; npuq --version | cut -d' ' -f2\n"
		      "  . $stage/usr/src/npuq-*/dkms.conf; echo $PACKAGE_VERSION\n"
		      "  sed -E 's/.*\\((.*)\\).*/\\1/; q' $tree/debian/changelog; } | uniq");
}

TEST(no_file_is_private_or_names_the_stage)
{
	EXPECT_PRINTS("ExecStart=/opt/npuq/bin/npuq\n",
		      "find $stage -mindepth 1 ! -perm -444\n"
		      "grep -rlF $stage $stage || true\n"
		      "grep -ho '^ExecStart=[^ ]*' $prefix/lib/systemd/system/* | uniq");
}

TEST(man_has_a_page_for_each_command_with_its_options)
{
	EXPECT_PRINTS("--max-distance\n--gap-timeout\nNPUQ_GROUP\n",
		      "export MANPATH=$prefix/share/man MANWIDTH=200 LC_ALL=C.UTF-8\n"
		      "man -w $(npuq --help | awk '/^  / { print \"npuq-\" $1 }') >/dev/null\n"
		      "man --warnings libnpuq >/dev/null\n"
		      "man --warnings npuq-dump-compare | grep -oe --max-distance\n"
		      "man --warnings npuq-route-bind | grep -oe --gap-timeout\n"
		      "man --warnings npuq | grep -o NPUQ_GROUP");
}

#define COMPLETE                                                                 \
	". $prefix/share/bash-completion/completions/npuq\n"                     \
	"tab() { COMP_WORDS=(npuq \"$@\") COMP_CWORD=$#; _npuq npuq \"${!#}\"; " \
	"echo \"${COMPREPLY[*]}\"; }\n"

TEST(bash_completes_commands_and_options)
{
	EXPECT_PRINTS("dbg dump\nshow stats\nunbind\n--max-distance --max-peak-error\n--group\n",
		      COMPLETE "tab d; tab dump s; tab route u; tab dump compare a --max\n"
			       "tab send --gr");
}

TEST(completion_leaves_files_to_bash_and_runs_nothing)
{
	EXPECT_PRINTS("\n\n\n",
		      COMPLETE "tab dump show ''; tab group create g -- ''\n"
			       "tab '$(touch x)' ''; ls -A . $NPUQ_DIR | grep -x '[gx]' || true");
}

TEST(uninstall_removes_what_was_installed_and_no_more)
{
	EXPECT_PRINTS("./opt/npuq/bin/other\n",
		      "cp -a $stage/. .; touch opt/npuq/bin/other\n"
		      "MAKEFLAGS= make -s -C $tree uninstall uninstall-dkms DESTDIR=$PWD"
		      " PREFIX=/opt/npuq LIBDIR=/opt/npuq/lib64\n"
		      "find . ! -type d");
}

TEST_HARNESS_MAIN
