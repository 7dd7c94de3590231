// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* npuq top. */
#include <locale.h>
#include <math.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include <curses.h>

#include "status.h"

#define SHORTEST_INTERVAL_NS 10000000

struct top {
	const char *group_name;
	double interval;
	uint64_t count;
	bool json;

	struct npuq_group *group;
	/* The group is removed, and has no successor yet. */
	bool awaits_group;
	struct npuq_status *status;
	struct npuq_status *before;
	double time;
	double elapsed;
	/* Null unless it draws on a terminal. */
	SCREEN *screen;
	WINDOW *page;
	int page_height;
	int first_line;
};

static void store_interval(struct argp_state *state, const char *text,
			   const struct command_option *option)
{
	int64_t interval_ns = parse_duration(state, text);

	if (interval_ns < SHORTEST_INTERVAL_NS)
		argp_error(state, "the interval is at least 10ms");
	*(double *)option->to = (double)interval_ns / 1e9;
}

static double now(void)
{
	return (double)monotonic_ns() / 1e9;
}

/* Moves from a removed group to the next of its name. -ENOENT while there is none. */
static int follow(struct top *top)
{
	struct npuq_group_opts opts = { sizeof(opts), NPUQ_OPEN_EXISTING | NPUQ_OPEN_OBSERVER };
	struct npuq_group *next;
	int ret = npuq_group_open(top->group_name, &opts, &next);

	if (ret)
		return ret;
	close_group(top->group, NULL, EXIT_SUCCESS);
	top->group = next;
	cancel_on_signal(next);
	/* The old group's counts would give false rates. */
	npuq_status_free(top->status);
	top->status = NULL;
	return 0;
}

static int sample(struct top *top)
{
	double time = now();
	int ret = top->status && npuq_group_is_removed(top->group) ? follow(top) : 0;

	top->awaits_group = ret == -ENOENT;
	if (ret) {
		top->time = time;
		return top->awaits_group ? 0 : ret;
	}
	npuq_status_free(top->before);
	top->before = top->status;
	top->status = NULL;
	top->elapsed = time - top->time;
	top->time = time;
	return npuq_group_status(top->group, &top->status);
}

/* Until the next sample is due. */
static int milliseconds_left(const struct top *top)
{
	return (int)fmin(ceil(fmax(top->time + top->interval - now(), 0) * 1000), INT32_MAX);
}

/* Only by how a line starts, since the rest may be any name. */
static void print_line(WINDOW *page, const char *line, bool starts_section)
{
	bool is_heading = starts_section && strncmp(line, "queue ", strlen("queue ")) != 0;

	wattrset(page, !strncmp(line, "STUCK", strlen("STUCK")) ? A_BOLD :
		       is_heading				? A_REVERSE :
								  A_NORMAL);
	waddstr(page, line);
	/* A line that fills the width has ended itself. */
	if (getcurx(page) || !*line)
		waddch(page, '\n');
}

/* Lays the frame out on a page as long as it needs. */
static void lay_out(struct top *top)
{
	char *text = NULL, *rest;
	size_t size = 0, lines = 1, columns = 0;
	FILE *to = open_memstream(&text, &size);
	bool after_blank = false;

	if (!to)
		return;
	print_frame(to, top->status, top->before, top->elapsed, npuq_group_member(top->group));
	fclose(to);
	for (size_t at = 0; text && at < size; at++) {
		lines += text[at] == '\n';
		/* A byte that the locale cannot show is spelt as M-^A is. */
		columns += text[at] & 0x80 ? 4 : 1;
	}
	if (top->page)
		delwin(top->page);
	lines += LINES + columns / (COLS - 1 ?: 1);
	top->page = newpad((int)fmin((double)lines, INT16_MAX), COLS);
	for (rest = text; top->page && rest && *rest;) {
		const char *line = strsep(&rest, "\n");

		print_line(top->page, line, after_blank);
		after_blank = !*line;
	}
	top->page_height = top->page ? getcury(top->page) : 0;
	free(text);
}

static void draw(struct top *top)
{
	int height = LINES - 1, hidden = top->page_height - height;

	top->first_line = (int)fmax(fmin(top->first_line, hidden), 0);
	erase();
	mvaddstr(height, 0, hidden > 0 ? "q quits; arrows and space scroll" : "q quits");
	if (top->awaits_group)
		addstr("; " AWAITING_GROUP);
	wnoutrefresh(stdscr);
	pnoutrefresh(top->page, top->first_line, 0, 0, 0, height - 1, COLS - 1);
	doupdate();
}

/* Returns false to quit. */
static bool handle_key(struct top *top, int key)
{
	struct pollfd terminal = { STDIN_FILENO };

	if (key == KEY_RESIZE)
		lay_out(top);
	else if (key == KEY_DOWN || key == KEY_UP)
		top->first_line += key == KEY_DOWN ? 1 : -1;
	else if (key == KEY_NPAGE || key == ' ' || key == KEY_PPAGE)
		top->first_line += key == KEY_PPAGE ? 1 - LINES : LINES - 1;
	/* A terminal that has hung up gives ERR at once, for ever. */
	return key != 'q' && key != 'Q' && !was_signalled() &&
	       (key != ERR || poll(&terminal, 1, 0) <= 0);
}

static int show_on_screen(struct top *top)
{
	do {
		lay_out(top);
		do {
			draw(top);
			timeout(milliseconds_left(top));
			if (!handle_key(top, getch()))
				return 0;
		} while (milliseconds_left(top));
	} while (!sample(top));
	return -1;
}

/* Each frame has rates, so the first comes after one interval. */
static int show_as_stream(struct top *top)
{
	for (uint64_t shown = 0; !top->count || shown < top->count;) {
		bool has_told = top->awaits_group;
		uint32_t self;

		while (!was_signalled() && milliseconds_left(top))
			poll(NULL, 0, milliseconds_left(top));
		if (was_signalled())
			break;
		if (sample(top))
			return -1;
		if (top->awaits_group && !has_told)
			fail(AWAITING_GROUP);
		if (top->awaits_group || !top->before)
			continue;
		shown++;
		self = npuq_group_member(top->group);
		if (top->json)
			print_json_line(stdout,
					frame_json(top->status, top->before, top->elapsed, self));
		else
			print_frame(stdout, top->status, top->before, top->elapsed, self);
		putchar('\n');
		if (fflush(stdout))
			break;
	}
	return 0;
}

static void open_screen(struct top *top)
{
	if (top->json || top->count || !isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO) ||
	    !strcmp(getenv("TERM") ?: "dumb", "dumb"))
		return;
	setlocale(LC_CTYPE, "");
	top->screen = newterm(NULL, stdout, stdin);
	if (!top->screen)
		return;
	cbreak();
	noecho();
	keypad(stdscr, true);
	curs_set(0);
}

static void close_screen(struct top *top)
{
	if (!top->screen)
		return;
	endwin();
	delscreen(top->screen);
}

int run_top(int argc, char **argv)
{
	struct top top = { .interval = 1 };
	int ret;
	const struct command_option known[] = {
		PARSED_OPTION(store_interval, &top.interval, "interval", 'i', "TIME",
			      "Time between frames; default 1s"),
		NUMBER_OPTION(&top.count, 1, UINT64_MAX, "count", 'n', "N",
			      "Print N frames as plain text, and exit"),
		GROUP_OPTION(&top.group_name),
		JSON_OPTION(&top.json, "Print a line of JSON for each frame"),
		{},
	};

	parse_command_line(
		argc, argv, known, NULL,
		"Watch a group: rates, depths, memory by holder, links, pending records, and why a queue is stuck.");
	if (open_existing_group(top.group_name, &top.group))
		return EXIT_FAILURE;
	cancel_on_signal(top.group);
	ret = sample(&top);
	if (!ret) {
		open_screen(&top);
		ret = top.screen ? show_on_screen(&top) : show_as_stream(&top);
		close_screen(&top);
	}
	npuq_status_free(top.status);
	npuq_status_free(top.before);
	return close_group(top.group, NULL, ret ? fail_library() : EXIT_SUCCESS);
}
