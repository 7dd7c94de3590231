# SPDX-License-Identifier: GPL-2.0-only OR MIT

hash := \#

# Each FOLDER/NAME_test.c is one program. The other sources are helpers that any of them may call.
selftest_sources := $(wildcard tests/selftests/*/*_test.c)
selftest_helpers := $(filter-out $(selftest_sources),$(wildcard tests/selftests/*.c tests/selftests/*/*.c))
selftest_programs := $(selftest_sources:tests/selftests/%.c=$(O)/selftests/%)
selftest_flags := $(private_flags) -I. -Itests/selftests -isystem $(deps)/linux/tools/testing/selftests
# The harness defines each fixture's functions without declaring them.
selftest_flags += -Wno-missing-prototypes
selftest_flags += $(if $(findstring address,$(SANITIZE)),-include tests/selftests/leak_check.h)

$(O)/obj/tests/selftests/%.o: tests/selftests/%.c | $(proto_sources) $(deps)/linux
	@mkdir -p $(@D)
	$(compile) $(selftest_flags) -c -o $@ $<

# Optimising the programs takes longer than it saves. Their helpers have the loops that matter.
$(selftest_sources:%.c=$(O)/obj/%.o): private CFLAGS += -O0
# Following each variable through sanitized vector code is two thirds of compiling it.
$(O)/obj/runtime/tensor/kernel%.o: private CFLAGS += $(if $(SANITIZE),-g1)

$(O)/obj/tests/selftests/helpers.a: $(selftest_helpers:%.c=$(O)/obj/%.o)
	rm -f $@ && $(AR) rcs $@ $^

$(O)/selftests/%: $(O)/obj/tests/selftests/%.o $(O)/obj/tests/selftests/helpers.a $(library)
	@mkdir -p $(@D)
	$(link) -o $@ $(filter %.o %.a,$^) $(call use_libnpuq,../..) $(libs)

# Each python/NAME_test.py becomes a program too.
$(O)/selftests/python/%_test: tests/selftests/python/run | python
	@install -D $< $@

# These run the demo.
$(O)/selftests/dumper/demo_test $(O)/selftests/python/package_test: | examples
$(O)/selftests/profile/command_test $(O)/selftests/queue/example_test: | examples

# TESTS picks folders or programs, as in TESTS='channel queue/mbuf'.
TESTS ?= %
NPUQ_SAMPLES ?= ../shared/samples
test_files := $(selftest_sources) $(wildcard tests/selftests/python/*_test.py)
names_of = $(patsubst tests/selftests/%_test,%,$(basename $(1)))
test_names := $(call names_of,$(test_files))
tests_matching = $(filter $(1:%_test=%) $(addsuffix /%,$(1:%/=%)),$(test_names))
chosen_tests := $(call tests_matching,$(TESTS))
ifeq ($(origin TESTS),command line)
$(foreach name,$(TESTS),$(if $(call tests_matching,$(name)),,$(error No test is named $(name))))
endif

# The second line of each test names its back ends: "embedded", "kernel", both, or "none".
tests_on = $(call names_of,$(shell grep -lE '^(//|$(hash)) Back ends:.* ($(1))\>' $(test_files)))
$(foreach name,$(filter-out $(call tests_on,none|embedded|kernel),$(test_names)), \
	$(error The test $(name) does not say which back ends it runs on))

browser_tests := inspect/browser
native_tests := $(filter-out $(browser_tests),$(filter $(chosen_tests),$(call tests_on,none|embedded)))
# These need no interpreter or compiler that matches the build.
c_tests := $(filter-out python/% manual/compile release/install,$(native_tests))
module_tests := $(filter $(chosen_tests),$(call tests_on,kernel))
host_tests := $(if $(wildcard /dev/npuq),$(module_tests))
guest_subjects := %
# In a second kernel, a quick run tries only what depends on the kernel.
check-other-guests: guest_subjects = $(if $(NPUQ_DEEP),%,kernel/% backend/% exception/% manual/% queue/wait)
# Without uring_cmd only the kernel's interface differs.
guest_tests = $(filter $(if $(filter %-no-uring-cmd,$(1)),kernel/%,$(guest_subjects)),$(module_tests))
programs_in = $(2:%=$(1)/selftests/%_test)
sanitized := $(O)/asan

.PHONY: selftests sanitized-selftests guest-selftests

selftests: all $(call programs_in,$(O),$(chosen_tests))

sanitized-selftests: | $(deps)/linux
	@$(MAKE) O=$(sanitized) SANITIZE=address,undefined all \
		$(call programs_in,$(sanitized),$(sort $(native_tests) $(host_tests)))

guest-selftests: all $(call programs_in,$(O),$(module_tests))

# Takes a label, a build and tests.
run_build = tests/selftests/run $(1) $(2) $(3) || echo "$(hash)> broken $(1): the runner failed";
# Takes a name, and a command that prints TAP.
run_script = echo '$(hash)> start $(1)'; $(2); echo "$(hash)> exit $$?";
run_directly = NPUQ_BACKEND=$(1) $(call run_build,$(1),$(sanitized),$(2))
run_in_guest = tests/vm/run -k $(1) -b $(O) -f tools/scripts/in-scratch -f tools/examples/demo.sh \
	$(addprefix -f ,$(wildcard $(samples)) $(call programs_in,$(O),$(2))) \
	tests/selftests/run linux-$(1) $(O) $(2) || printf '\n$(hash)> broken linux-$(1): the guest failed\n';
samples := $(abspath $(NPUQ_SAMPLES))

run_native = $(call run_directly,embedded,$(native_tests))
run_host = $(call run_directly,kernel,$(host_tests))
# Takes kernels.
run_guests = $(foreach kernel,$(1),$(if $(call guest_tests,$(kernel)), \
	$(call run_in_guest,$(kernel),$(call guest_tests,$(kernel)))))

# Takes commands. mawk would otherwise hold results back until its input buffer is full.
report = export NPUQ_SAMPLES='$(samples)'; mkdir -p $(O) && { $(1) :; } 2>&1 | \
	mawk -W interactive -v log_file=$(O)/$@.log -f tests/selftests/report.awk

# "check" is two parts that run side by side. Each keeps its output for the report, and meanwhile
# shows only progress.
parts := $(O)/check-parts
run_part = export NPUQ_SAMPLES='$(samples)'; mkdir -p $(parts) && { $(1) :; } 2>&1 | \
	tee $(parts)/$@ | sed -un 's/^$(hash)> start/$(hash) running/p; s/^not ok [0-9]*/$(hash) failing:/p'

# A guest often waits, hence one job more than processors. A -j on the command line wins.
ifeq ($(MAKELEVEL) $(MAKECMDGOALS),0 check)
MAKEFLAGS += -j$(shell expr $$(nproc) + 1)
endif

.PHONY: guest-part native-part check check-native check-host check-vm check-other-guests check-browser

guest-part: first-guest guest-selftests
	@$(call run_part,$(call run_guests,$(first_kernel)) $(if $(filter file,$(origin TESTS)),$(run_model)))

native-part: sanitized-selftests
	@$(call run_part,$(run_native) $(run_host))

check: guest-part native-part
	@$(call report,cat $(parts)/native-part $(parts)/guest-part;)

check-native: sanitized-selftests
	@$(call report,$(run_native))

check-host: sanitized-selftests
	$(if $(wildcard /dev/npuq),,$(error There is no /dev/npuq: load the module, or use check-vm))
	@$(call report,$(run_host))

check-vm: guest guest-selftests
	@$(call report,$(call run_guests,$(KERNELS)))

check-other-guests: other-guests guest-selftests | $(check_if_deep)
	@$(call report,$(call run_guests,$(other_kernels)))

check-browser: all $(call programs_in,$(O),$(browser_tests))
	@$(call report,$(call run_build,browser,$(O),$(browser_tests)))
