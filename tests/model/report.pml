/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * A driver's report against a program that does not wait, for spin. Each step is one access to
 * shared memory. The program has one mbuf, one block and one operator's slot, so it reuses all three
 * at once. It ends its first step only after the interrupt, unless EARLY_END is set.
 */
#define HELD 0
#define CACHED 1
#define RELEASED 2
#define UNUSED 3
#define STEPS 3

byte state = UNUSED, data, users;
bool shared, reports_waiting, lock;
/* The operator's slot. Its serial is its step, and 0 while it is written. */
byte serial;
bool open;
/* The draft. */
byte step;
bool noted, reported;

inline take_lock()
{
	atomic { !lock -> lock = true }
}

inline dissolve()
{
	state = RELEASED;
	if
#ifndef BUG_DISSOLVE_IGNORES_REPORTS
	:: shared -> if :: reports_waiting :: else -> state = UNUSED; users-- fi
#endif
	:: else -> state = UNUSED; users--
	fi
}

/* It waits for as long as the only block is not free. */
inline alloc()
{
	do
	:: atomic { state == CACHED -> state = HELD };
		if
		:: shared -> state = RELEASED
		:: else -> break
		fi
	:: state == RELEASED -> take_lock(); dissolve(); lock = false
	:: atomic { state == UNUSED && !users && !lock -> shared = false; users = 1; state = HELD; break }
	od
}

active proctype program()
{
	byte each;

	for (each : 1 .. STEPS) {
end:		alloc();
		data = each;
		serial = 0;
		serial = each;
		open = true;
#ifndef EARLY_END
		reported;
#endif
		open = false;
		if
		:: shared -> state = RELEASED
		:: else -> state = CACHED
		fi
	}
}

inline draft()
{
	step = serial;
	shared = true;
	noted = open;
	noted = noted && step && serial == step
}

active proctype module()
{
	open;
	reports_waiting = true;
#ifdef BUG_MATCH_ON_THE_WORKER
	reported = true;
	draft();
#else
	draft();
	reported = true;
#endif
	take_lock();
	users = users + noted;
	lock = false;
	reports_waiting = false;

	/* The collector, at any later time. */
#ifndef EARLY_END
	assert(noted && step == 1);
#endif
	assert(!noted || data == step)
}
