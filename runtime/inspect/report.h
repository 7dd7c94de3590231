/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The formats of npuq_comparison_print(). */
#ifndef NPUQ_INSPECT_REPORT_H
#define NPUQ_INSPECT_REPORT_H

#include <npuq/compare.h>

#include <jansson.h>

#include "tensor/locate.h"

void npuq_report_csv(const struct npuq_comparison *comparison, FILE *to);
int npuq_report_json(const struct npuq_comparison *comparison, FILE *to);
int npuq_report_page(const struct npuq_comparison *comparison, FILE *to);

/* What the JSON and the page share. Each value is new. */
json_t *npuq_text_json(const char *text);
json_t *npuq_tensor_name_json(const struct npuq_compare_row *row);
json_t *npuq_row_json(const struct npuq_compare_row *row);

/* Prints @before and then @value, which it releases. Returns other than 0 if memory is short. */
int npuq_print_value(FILE *to, const char *before, json_t *value);

/* Opens the object, and prints all but its rows. Returns as the above. */
int npuq_print_findings(const struct npuq_comparison *comparison, FILE *to);

/* Reads the tensors of a row that has metrics again. */
int npuq_row_picture(const struct npuq_comparison *comparison, const struct npuq_compare_row *row,
		     struct npuq_picture *out);

#endif
