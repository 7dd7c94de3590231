# SPDX-License-Identifier: GPL-2.0-only OR MIT

# Each FOLDER/NAME_test.c is one program. The other sources are helpers that any of them may call.
selftest_sources := $(wildcard tests/selftests/*/*_test.c)
selftest_helpers := $(filter-out $(selftest_sources),$(wildcard tests/selftests/*.c tests/selftests/*/*.c))
selftest_programs := $(selftest_sources:tests/selftests/%.c=$(O)/selftests/%)
selftest_flags := $(private_flags) -Itests/selftests -isystem build/deps/linux/tools/testing/selftests

$(O)/obj/tests/selftests/%.o: tests/selftests/%.c | $(proto_sources)
	@mkdir -p $(@D)
	$(compile) $(selftest_flags) -c -o $@ $<

$(O)/obj/tests/selftests/helpers.a: $(selftest_helpers:%.c=$(O)/obj/%.o)
	rm -f $@ && $(AR) rcs $@ $^

$(O)/selftests/%: $(O)/obj/tests/selftests/%.o $(O)/obj/tests/selftests/helpers.a $(library)
	@mkdir -p $(@D)
	$(link) -o $@ $(filter %.o %.a,$^) $(call use_libnpuq,../..) $(libs)

.PHONY: selftests
selftests: all $(selftest_programs)
