// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Writes a linear classifier that picks the class whose mean training image is nearest. */
#include "fashion.h"

int main(int argc, char **argv)
{
	static weights_t weights;
	float pixels[PIXELS], counts[CLASSES] = {};
	uint8_t raw[PIXELS];
	gzFile images, labels;
	int label;

	if (argc != 3)
		errx(2, "usage: fashion-train DATASET WEIGHTS");
	images = open_data(argv[1], "train", false);
	labels = open_data(argv[1], "train", true);
	while (gzfread(raw, PIXELS, 1, images) && (label = gzgetc(labels)) >= 0 &&
	       label < CLASSES) {
		normalise(raw, pixels);
		for (size_t i = 0; i < PIXELS; i++)
			weights[label][i] += pixels[i];
		counts[label]++;
	}
	for (label = 0; label < CLASSES; label++) {
		for (size_t i = 0; i < PIXELS; i++) {
			weights[label][i] /= counts[label];
			weights[label][PIXELS] -= weights[label][i] * weights[label][i] / 2;
		}
	}
	gzclose(images);
	gzclose(labels);
	must(npuq_file_save(argv[2], NPUQ_FILE_REPLACE, weights, sizeof(weights)));
	return 0;
}
