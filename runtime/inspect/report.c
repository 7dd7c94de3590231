// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Printing a comparison in the format that is asked for. */
#include "common/error.h"
#include "dumpfile/csv.h"
#include "inspect/report.h"

int npuq_comparison_print(const struct npuq_comparison *comparison, enum npuq_report_format format,
			  FILE *to)
{
	locale_t callers = npuq_use_c_locale();
	int ret = 0;

	if (format == NPUQ_REPORT_CSV)
		npuq_report_csv(comparison, to);
	else if (format == NPUQ_REPORT_JSON)
		ret = npuq_report_json(comparison, to);
	else if (format == NPUQ_REPORT_HTML)
		ret = npuq_report_page(comparison, to);
	else
		ret = npuq_fail(-EINVAL, "%d is not a format for reports", format);
	uselocale(callers);
	return ret;
}
