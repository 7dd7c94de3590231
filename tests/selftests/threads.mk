# SPDX-License-Identifier: GPL-2.0-only OR MIT

# The native tests under ThreadSanitizer. GCC would warn of each fence, which it does not follow.
# The ucx:// transport moves nothing in such a build, and is left out.
.PHONY: check-threads
check-threads: | $(deps)/linux
	@$(MAKE) O=$(O)/tsan SANITIZE=thread CFLAGS='$(CFLAGS) -Wno-tsan' ucx_library= all \
		$(call programs_in,$(O)/tsan,$(c_tests))
	@export NPUQ_BACKEND=embedded NPUQ_DEEP=; \
		$(call report,$(call run_build,threads,$(O)/tsan,$(c_tests)))

check-deep: check-threads
