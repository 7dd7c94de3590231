# SPDX-License-Identifier: GPL-2.0-only OR MIT

# The assembler includes the page, so the compiler's list of prerequisites lacks it.
$(O)/obj/runtime/inspect/report.o: runtime/inspect/report.html
