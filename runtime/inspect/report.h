/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The formats of npuq_comparison_print(). */
#ifndef NPUQ_INSPECT_REPORT_H
#define NPUQ_INSPECT_REPORT_H

#include <npuq/compare.h>

void npuq_report_csv(const struct npuq_comparison *comparison, FILE *to);

#endif
