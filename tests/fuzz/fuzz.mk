# SPDX-License-Identifier: GPL-2.0-only OR MIT

fuzz_targets := $(patsubst tests/fuzz/%_fuzz.c,%,$(wildcard tests/fuzz/*_fuzz.c))
FUZZ ?= $(fuzz_targets)
FUZZ_SECONDS ?= 60
fuzzed := $(O)/fuzz

$(O)/obj/tests/fuzz/%.o: tests/fuzz/%.c | $(proto_sources) $(deps)/linux
	@mkdir -p $(@D)
	$(compile) $(selftest_flags) -c -o $@ $<

# With the library's objects, since a parser that takes bytes is often internal.
$(O)/%_fuzz: $(O)/obj/tests/fuzz/%_fuzz.o $(O)/obj/tests/fuzz/fuzz.o \
		$(O)/obj/tests/selftests/helpers.a $(lib_objects)
	$(link) -fsanitize=fuzzer -o $@ $^ $(libs)

# The quick slice in "check" has every target in one program, each under a name of its own.
$(O)/obj/tests/fuzz/%_slice.o: tests/fuzz/%_fuzz.c | $(proto_sources) $(deps)/linux
	@mkdir -p $(@D)
	$(compile) $(selftest_flags) -DLLVMFuzzerInitialize=prepare_$* -DLLVMFuzzerTestOneInput=fuzz_$* \
		-c -o $@ $<

$(O)/selftests/release/fuzz_test: $(O)/obj/tests/selftests/release/fuzz_test.o \
		$(fuzz_targets:%=$(O)/obj/tests/fuzz/%_slice.o) $(O)/obj/tests/fuzz/fuzz.o \
		$(O)/obj/tests/selftests/helpers.a $(lib_objects)
	@mkdir -p $(@D)
	$(link) -o $@ $^ $(libs)

# A build of the command and of some tests in which keep_seeds.c stands before the parsers.
seeding := $(O)/seeding
seeding_objects := $(O)/obj/tests/fuzz/keep_seeds.o $(lib_objects)
wrap_parsers = $(shell sed -nE 's/^WRAP\((.*)\);/-Wl,--wrap=\1/p' tests/fuzz/keep_seeds.c)

$(seeding)/bin/npuq: $(command_objects) $(seeding_objects)
	@mkdir -p $(@D)
	$(link) $(wrap_parsers) -o $@ $^ $(command_libs)

$(seeding)/selftests/%: $(O)/obj/tests/selftests/%.o $(O)/obj/tests/selftests/helpers.a \
		$(seeding_objects)
	@mkdir -p $(@D)
	$(link) $(wrap_parsers) -o $@ $^ $(libs)

seed_tests := config/config config/mindspore config/select dumpfile/read dumpfile/write inspect/command inspect/numpy \
	inspect/run_file $(addprefix model/,command format generate om)

# Without the samples. The tests' verdicts do not matter here. The channel's target adds
# seeds of its own as it starts.
$(fuzzed)/seeds: $(seeding)/bin/npuq $(seed_tests:%=$(seeding)/selftests/%_test)
	@rm -rf $@ && mkdir -p $(addprefix $@/,$(fuzz_targets))
	@NPUQ_SAMPLES=/nonexistent NPUQ_SEEDS=$(abspath $@) \
		tests/selftests/run seeds $(seeding) $(seed_tests) >$@.log

.PHONY: check-fuzz check-limits
check-fuzz: $(fuzzed)/seeds
	@$(MAKE) O=$(fuzzed) CC=clang SANITIZE=address,undefined \
		CFLAGS='-O1 -g -fsanitize=fuzzer-no-link' $(FUZZ:%=$(fuzzed)/%_fuzz)
	@$(call report,$(call run_script,fuzz,tests/fuzz/run $(fuzzed) $(FUZZ_SECONDS) $(FUZZ)))

check-limits: all
	@$(call report,$(call run_script,limits,tools/scripts/in-scratch $(O) tests/fuzz/limits.py))

check-deep: check-fuzz check-limits
