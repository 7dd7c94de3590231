/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * Documentation/protocol.md, for spin. Each step is one access to shared memory, and the names are
 * those of runtime/core/. One member is killed or stopped at any step, and recovery is killed any
 * number of times.
 *
 * The run sets PRODUCERS, MESSAGES (for each), CONSUMERS, PINNERS, DEPTH and perhaps SHARE. A BUG_
 * macro plants a fault, to show that the search would find it.
 */
#define RING 2
#define MBUFS 2
#define MEMBERS (PRODUCERS + CONSUMERS + PINNERS)
#define NOBODY 255

#define CACHED 0
#define RELEASED 1
#define HELD(member) (8 + (member))
#define QUEUED(position) (16 + (position))

#define CONSUMING 0
#define PRODUCING 1

byte state[MBUFS], sender[MBUFS], data[MBUFS];
byte shared;
byte lap[RING], entry[RING];
byte head, tail;
/*
 * In place of the two counts, which would multiply the states: whether armed differs from woken,
 * and a bit for each waker whose copy of armed is still the latest.
 */
bool armed[2];
byte up_to_date[2];
byte lock = NOBODY, pinned = NOBODY;

/* The kernel's part: a bit for each member whose watch has not been rung since it last looked. */
byte quiet;
byte victim = NOBODY;
bool killed, recovered;
/* Only the one that is hit moves next, to forget its variables. */
byte hit = NOBODY;
#define MAY_MOVE provided (hit == NOBODY || hit == _pid)
#define ME (1 << _pid)

/* What the checks know, and the protocol does not. */
byte sent[PRODUCERS * MESSAGES], accepted, taken, asleep[2];

#define fills(position) (lap[(position) % RING] - (position) / RING)
#define lock_is_free (lock == NOBODY || (killed && lock == victim))
#define PRODUCER_BITS ((1 << PRODUCERS) - 1)
#define watchers(side) ((side) == PRODUCING -> PRODUCER_BITS : ((1 << CONSUMERS) - 1) << PRODUCERS)

/* Leaves the slot's mbuf in @m, and in @ok whether it waits there. */
inline waiting_at(position, m)
{
	d_step { m = entry[(position) % RING]; ok = fills(position) == 1 };
	ok = ok && state[m] == QUEUED(position)
}

inline ring_tail(position)
{
	position = tail;
	do
	:: atomic { fills(position) == 0 -> break }
	:: atomic { fills(position) > 0 -> position = position + (fills(position) - 1) * RING + 1 }
	od
}

/* Passes whatever has been taken. It leaves @ok false if the queue is empty. */
inline ring_head(position, m)
{
	position = head;
	do
	:: atomic { fills(position) == 0 -> ok = false; break }
	:: fills(position) > 0 ->
		waiting_at(position, m);
		if
		:: ok -> break
		:: else -> position++
		fi
	od
}

inline has_room(position, m)
{
	if
	:: atomic { position < head + DEPTH -> ok = true }
	:: else -> waiting_at(position - DEPTH, m); d_step { ok = !ok; m = 0 }
	fi;
#ifdef SHARE
	/* Other queues decide how much is free, so any queue with a message may have its share. */
	if
	:: ok ->
		ring_head(oldest, m);
#ifdef BUG_SHARE_OF_AN_EMPTY_QUEUE
		ok = true;
#endif
		atomic { ok = !ok; oldest = 0; m = 0 }
	:: true
	fi
#endif
}

inline disarm(side)
{
	d_step { armed[side] = !(up_to_date[side] & ME); up_to_date[side] = up_to_date[side] & ~ME }
}

inline ring_bell(side)
{
	up_to_date[side] = up_to_date[side] | ME;
#ifdef BUG_DISARM_FIRST
	disarm(side);
	quiet = quiet & ~watchers(side)
#else
	quiet = quiet & ~watchers(side);
	disarm(side)
#endif
}

inline notify(side)
{
	if
	:: armed[side] -> ring_bell(side)
	:: else
	fi
}

inline vanish()
{
	up_to_date[0] = up_to_date[0] & ~ME;
	up_to_date[1] = up_to_date[1] & ~ME;
	asleep[0] = asleep[0] & ~ME;
	asleep[1] = asleep[1] & ~ME;
	mbuf = 0;
	other = 0;
	position = 0;
	oldest = 0;
	ok = false;
	hit = NOBODY
}

inline pay_owed_wake_up(side)
{
#ifndef BUG_NO_OWED_WAKE_UP
	if
	:: !armed[side]
	:: else ->
		if
		:: side == PRODUCING -> ring_tail(position); has_room(position, other)
		:: else -> ring_head(position, other)
		fi;
		if
		:: ok -> notify(side)
		:: else
		fi
	fi;
#endif
	d_step { position = 0; other = 0; ok = false }
}

/* After an attempt that failed. Arming and sleeping alternate, with an attempt after each. */
inline wait(side)
{
	pay_owed_wake_up(1 - side);
	if
	:: atomic { !is_armed -> quiet = quiet | ME };
		d_step { armed[side] = true; up_to_date[side] = 0; is_armed = true }
	:: atomic { is_armed -> asleep[side] = asleep[side] | ME };
		d_step { !(quiet & ME); asleep[side] = asleep[side] & ~ME; is_armed = false }
	fi
}

inline stop_waiting()
{
	is_armed = false;
	quiet = quiet & ~ME
}

/* The heap is one step: a released mbuf gets a block that is not pinned. */
#define is_available(m) (state[m] == CACHED || (state[m] == RELEASED && lock_is_free && pinned != m))

inline alloc()
{
	do
	:: atomic {
			if
			:: is_available(0) -> mbuf = 0
			:: is_available(1) -> mbuf = 1
			fi;
			shared = (state[mbuf] == RELEASED -> shared & ~(1 << mbuf) : shared);
			state[mbuf] = HELD(_pid)
		};
		if
#ifndef BUG_ALLOC_IGNORES_PIN
		:: shared & 1 << mbuf -> state[mbuf] = RELEASED
#endif
		:: else -> break
		fi
	od
}

inline claim_slot()
{
	d_step {
		ok = fills(position) == 0;
		if
		:: ok ->
			assert(position == accepted && accepted - taken < DEPTH);
			lap[position % RING]++;
			entry[position % RING] = mbuf;
			sent[position] = data[mbuf];
			accepted++
		:: else
		fi
	}
}

/* Leaves @ok false if another producer was first. */
inline try_enqueue_at()
{
	if
	:: atomic { fills(position) > 0 -> ok = false }
	:: else ->
		sender[mbuf] = _pid;
#ifdef BUG_WAKE_LOAD_PASSES_SWAP
		other = !armed[CONSUMING];
#endif
#ifdef BUG_SLOT_BEFORE_STATE
		claim_slot();
		state[mbuf] = QUEUED(position);
#else
		state[mbuf] = QUEUED(position);
		claim_slot();
#endif
		if
		:: atomic { ok -> tail = position + 1; position = 0 };
#ifdef BUG_WAKE_LOAD_PASSES_SWAP
			if
			:: other
			:: else -> ring_bell(CONSUMING)
			fi
#else
			notify(CONSUMING)
#endif
		:: atomic { else -> state[mbuf] = HELD(_pid) }
		fi
	fi
}

inline produce()
{
	alloc();
	data[mbuf] = 1 + _pid * MESSAGES + count;
	do
	:: ring_tail(position);
		has_room(position, other);
		if
		:: ok ->
			try_enqueue_at();
			if
			:: atomic { ok -> stop_waiting(); ok = false; mbuf = 0; count++; break }
			:: else
			fi
		:: else -> wait(PRODUCING)
		fi
	od
}

active [PRODUCERS] proctype producer() MAY_MOVE
{
	byte count, mbuf, other, position, oldest;
	bool ok, is_armed;

	{
		do
		:: count < MESSAGES -> produce()
		od
	} unless d_step { hit == _pid; vanish(); stop_waiting(); count = 0 };
end:	false
}

inline consume()
{
	position = head;
	do
	:: atomic { fills(position) == 0 -> position = 0 };
		wait(CONSUMING);
		position = head
	:: atomic { fills(position) > 1 -> position = position + (fills(position) - 2) * RING + 1 }
	:: atomic { fills(position) == 1 -> mbuf = entry[position % RING] };
		atomic {
			if
			:: state[mbuf] == QUEUED(position) ->
				state[mbuf] = HELD(_pid);
				assert(position == taken);
				taken++;
				stop_waiting();
				break
			:: else -> position++; mbuf = 0
			fi
		}
	od;
	head = position + 1;
	notify(PRODUCING);
	d_step { assert(data[mbuf] == sent[position]); position = 0 };
	if
	:: shared & 1 << mbuf -> d_step { state[mbuf] = RELEASED; mbuf = 0 }
	:: else -> d_step { state[mbuf] = CACHED; mbuf = 0 }
	fi
}

active [CONSUMERS] proctype consumer() MAY_MOVE
{
	byte mbuf, other, position, oldest;
	bool ok, is_armed;

	{
		do
		:: consume()
		od
	} unless d_step { hit == _pid; vanish(); stop_waiting() };
end:	false
}

#if PINNERS
#define is_message(m) (state[m] >= HELD(PRODUCERS))

/* A peek or a trigger. Each message's data is unique, so @other stands for the serial. */
active proctype pinner() MAY_MOVE
{
	byte mbuf, other, position, oldest;
	bool ok;

	{
		atomic {
			if
			:: is_message(0) -> mbuf = 0
			:: is_message(1) -> mbuf = 1
			fi;
			other = data[mbuf];
			lock = _pid
		};
		shared = shared | 1 << mbuf;
		d_step { ok = is_message(mbuf) && data[mbuf] == other; pinned = (ok -> mbuf : NOBODY) };
		lock = NOBODY;
		d_step { assert(!ok || data[mbuf] == other); pinned = NOBODY; vanish() };
		false
	} unless d_step { hit == _pid; vanish() };
end:	false
}
#endif

inline undo_enqueue()
{
	position = state[mbuf];
	if
	:: position >= QUEUED(0) && sender[mbuf] == victim ->
#ifndef BUG_UNDO_WITHOUT_LOOKING
		waiting_at(position - QUEUED(0), other);
#endif
		d_step {
			if
			:: !(ok && other == mbuf) && state[mbuf] == position -> state[mbuf] = HELD(victim)
			:: else
			fi;
			ok = false;
			other = 0;
			position = 0
		}
	:: atomic { else -> position = 0 }
	fi
}

inline recover()
{
	atomic { killed -> pinned = (victim >= PRODUCERS + CONSUMERS -> NOBODY : pinned) };
	do
	:: mbuf < MBUFS ->
#ifndef BUG_NO_UNDO
		undo_enqueue();
#endif
		atomic {
			if
			:: state[mbuf] == HELD(victim) -> state[mbuf] = RELEASED
			:: else
			fi;
			mbuf++
		}
	:: else -> break
	od;
#ifndef BUG_SILENT_RECOVERY
	notify(CONSUMING);
	notify(PRODUCING);
#endif
	atomic { recovered = true; mbuf = 0 }
}

/* If it is killed, another member starts again. */
active proctype recovery() MAY_MOVE
{
	byte mbuf, other, position, oldest;
	bool ok;

	do
	:: { recover(); false } unless d_step { hit == _pid; vanish() }
	od
}

#define is_stopped(member) (victim == (member) && !killed)

/* Once nobody can move. */
inline check_the_end()
{
	assert(killed == recovered);
	for (i : taken .. accepted - 1) {
		assert(fills(i) == 1 && state[entry[i % RING]] == QUEUED(i))
	};
	for (i : 0 .. MBUFS - 1) {
		assert(!killed || state[i] != HELD(victim));
		assert(state[i] < QUEUED(0) || is_stopped(sender[i]) ||
		       (state[i] >= QUEUED(taken) && state[i] < QUEUED(accepted) &&
			entry[(state[i] - QUEUED(0)) % RING] == i))
	};
	/* A stopped member may owe a wake-up, but only until someone else needs it. */
	assert(!(asleep[CONSUMING] && asleep[PRODUCING]));
	if
	:: victim == NOBODY || killed ->
		assert(!asleep[CONSUMING] || taken == accepted);
#ifdef SHARE
		assert(!asleep[PRODUCING] || accepted > taken)
#else
		assert(!asleep[PRODUCING] || accepted - taken == DEPTH)
#endif
	:: else
	fi
}

active proctype fate() MAY_MOVE
{
	byte i;

	if
	:: atomic {
		do
		:: i < MEMBERS - 1 -> i++
		:: break
		od;
		if
		:: killed = true
		:: skip
		fi;
		d_step { victim = i; hit = i; i = 0 }
	}
	:: skip
	fi;
	do
	:: d_step { killed && !recovered; hit = MEMBERS }
	:: atomic { timeout -> check_the_end(); break }
	od
}
