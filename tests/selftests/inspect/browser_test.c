// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Back ends: none
/* A comparison's page, in Chromium. Only "make check-browser" runs this. */
#include <kselftest_harness.h>

#include "dumpfile/dump_helpers.h"

/* Runs in the page after the page's own script, and leaves what it saw in the title. */
static const char probe[] =
	"<script>"
	"const names = () => [...document.querySelectorAll('#rows td:nth-child(2)')]"
	"	.map(cell => cell.textContent.length).join();"
	"const sort = () => [...document.querySelectorAll('#rows th button')]"
	"	.find(button => button.textContent === 'Relative distance').click();"
	"const seen = [names(), (sort(), names()), (sort(), names())];"
	"const pixels = canvas.getContext('2d').getImageData(points[2].x, points[2].y, 1, 1).data;"
	"const ink = id => byId(id).getContext('2d').getImageData(0, 0, 300, 150).data"
	"	.some(value => value);"
	"seen.push(byId('suspect').textContent.length, ink('histograms'), ink('map'),"
	"	byId('tested').textContent.slice(-2), byId('reference').textContent.slice(-2));"
	"document.title = `${seen.join(' ')} ${document.images.length} ${pixels[0] > 2 * pixels[2]}"
	" ${points[1].y > points[0].y} ${document.querySelector('.culprit td').textContent}`;"
	"</script>";

FIXTURE(page){};

FIXTURE_SETUP(page)
{
}

FIXTURE_TEARDOWN(page)
{
}

TEST_F_TIMEOUT(page, plots_sorts_and_keeps_names_as_text, 120)
{
	static const char *const names[] = { "a", "bb", "</script><img src=x>" };
	static const float values[] = { 1.01F, 1.001F, 3 };
	const char *page, *path = scratch_path("page.html");
	struct run_result run;

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		SAVE_OP("a", names[i], OUTPUT(values[i]));
		SAVE_OP("b", names[i], OUTPUT(1));
	}
	ASSERT_EQ(1,
		  run_npuq("dump", "compare", scratch_path("a"), scratch_path("b"), "--html", path)
			  .status);
	page = textf("%s%s", text_of_file(path), probe);
	ASSERT_EQ(0, npuq_file_save(path, NPUQ_FILE_REPLACE, page, strlen(page)));
	run = run_program((const char *const[]){
		"chromium", "--headless", "--disable-gpu", "--disable-quic", "--no-first-run",
		"--disable-background-networking", "--disable-component-update", "--disable-sync",
		textf("--user-data-dir=%s", scratch_path("profile")), "--dump-dom",
		textf("file://%s", path), geteuid() ? NULL : "--no-sandbox", NULL });
	EXPECT_HAS(run.out, "<title>1,2,20 2,1,20 20,1,2 37 true true /a /b 0 true true 2</title>");
}

TEST_HARNESS_MAIN
