/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* What the two CSV tables share. */
#ifndef NPUQ_DUMPFILE_CSV_H
#define NPUQ_DUMPFILE_CSV_H

#include <locale.h>
#include <stdio.h>

/* Prints one cell that a spreadsheet will take for text, whatever is in it. */
void npuq_csv_text(FILE *to, const char *text);

/* Makes this thread print numbers with a point. Hand the result to uselocale() afterwards. */
locale_t npuq_use_c_locale(void);

#endif
