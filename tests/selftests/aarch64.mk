# SPDX-License-Identifier: GPL-2.0-only OR MIT

# The native tests, built for aarch64 and run by qemu-user.
arm64_packages := libjansson4 libjansson-dev libprotobuf-c1 libprotobuf-c-dev liburing2 liburing-dev \
	libssl3 libssl-dev libuuid1 uuid-dev libxxhash-dev zlib1g-dev libncursesw6 libtinfo6 libncurses-dev \
	libzip4 libzip-dev zlib1g libbz2-1.0
arm64_root := $(abspath $(deps))/arm64-libraries
arm64_libraries := $(arm64_root)/usr/lib/aarch64-linux-gnu
cross := $(O)/aarch64

$(deps)/arm64-libraries:
	@tools/scripts/fetch-deps arm64 $@ $(arm64_packages)

.PHONY: aarch64-selftests check-aarch64
aarch64-selftests: | $(deps)/linux $(deps)/arm64-libraries
	@$(MAKE) O=$(cross) CC=aarch64-linux-gnu-gcc AR=aarch64-linux-gnu-ar \
		PKG_CONFIG='env PKG_CONFIG_LIBDIR=$(arm64_libraries)/pkgconfig pkg-config' \
		CPPFLAGS='$(addprefix -isystem $(arm64_root)/usr/include,/ /aarch64-linux-gnu)' \
		LDFLAGS='-L$(arm64_libraries) -Wl,-rpath-link,$(arm64_libraries)' \
		all $(call programs_in,$(cross),$(c_tests))
	@tests/selftests/emulate $(cross) $(arm64_libraries)

check-aarch64: aarch64-selftests
	@export NPUQ_BACKEND=embedded NPUQ_DEEP= NPUQ_EMULATED=1; \
		$(call report,$(call run_build,aarch64,$(cross)/emulated,$(c_tests)))

check-deep: check-aarch64
