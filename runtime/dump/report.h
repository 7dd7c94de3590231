/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The formats of npuq_comparison_print(). */
#ifndef NPUQ_DUMP_REPORT_H
#define NPUQ_DUMP_REPORT_H

#include <npuq/compare.h>

void npuq_report_csv(const struct npuq_comparison *comparison, FILE *to);

#endif
