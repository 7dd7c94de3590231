/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * One message on lease, for spin. Each step is one access to shared memory. Any worker is killed at
 * any step, and so is recovery, any number of times. Results share one mbuf, so that it is reused
 * while an old lease still names it.
 *
 * The result goes to a queue, or with CALL to a caller who may cancel. A BUG_ macro plants a fault.
 */
#define WORKERS 3
#define MAX_DELIVERIES 2
#define NOBODY 255

mtype = { FREE, QUEUED, LEASED, RETURNED, FAILED, HELD, SENT, PENDING, ANSWERED };

/* The request's state word, and its lease's result. */
mtype request = QUEUED;
byte holder = NOBODY, deliveries, noted;
bool finishing;

/* The result's state word, and its sender. */
mtype result = FREE;
byte owner = NOBODY, serial, sender = NOBODY;

/* Whether the output's slot, or the ticket, names the result. */
bool named;
mtype ticket = PENDING;

byte dead, recovered, hit = NOBODY;
#define MAY_MOVE provided (hit == NOBODY || hit == _pid)

/* What the checks know, and the protocol does not. */
byte outcomes, unread;
bool cancelled;

#define is_ours (request == LEASED && holder == victim)

inline release()
{
	d_step { request = FREE; holder = NOBODY; finishing = false }
}

inline commit()
{
	d_step {
#ifdef CALL
		ok = ticket == PENDING;
		ticket = (ok -> ANSWERED : ticket);
#else
		ok = true;
#endif
		named = named || ok;
		outcomes = outcomes + ok;
		unread = unread + ok;
		assert(outcomes <= 1)
	}
}

inline finish()
{
	atomic { result == FREE -> result = HELD; owner = _pid; serial++ };
#ifdef BUG_FLAG_BEFORE_HANDLE
	finishing = true;
	noted = serial;
#else
	noted = serial;
#ifndef BUG_NO_NOTE
	finishing = true;
#endif
#endif
	sender = _pid;
	result = SENT;
	commit();
	if
	:: ok -> release()
	:: else ->
		result = HELD;
		release();
		result = FREE
	fi
}

active [WORKERS] proctype worker() MAY_MOVE
{
	bool ok;

	{
		atomic {
			request == QUEUED || request == RETURNED ->
			request = LEASED;
			holder = _pid;
			deliveries++
		};
		if
		:: ticket == PENDING -> finish()
		:: else -> release()
		fi;
		false
	} unless d_step { hit == _pid; hit = NOBODY; ok = false };
end:	false
}

inline undo_sending()
{
	if
	:: atomic { result == SENT && sender == victim -> seen = serial };
#ifndef BUG_UNDO_WITHOUT_LOOKING
		ok = named;
#endif
		d_step {
			if
			:: !ok && result == SENT && serial == seen -> result = HELD
			:: else
			fi;
			ok = false;
			seen = 0
		}
	:: else
	fi
}

inline sweep()
{
	undo_sending();
	if
	:: atomic { result == HELD && owner == victim -> result = FREE }
	:: else
	fi
}

inline end_lease()
{
	if
	:: finishing ->
		undo_sending();
		ok = !(result == HELD && owner == victim && serial == noted)
	:: else
	fi;
	if
	:: ok -> release()
	:: !ok && deliveries < MAX_DELIVERIES ->
		d_step { request = RETURNED; holder = NOBODY; finishing = false }
	:: else ->
#ifdef CALL
		d_step {
			outcomes = outcomes + (ticket == PENDING);
			ticket = (ticket == PENDING -> FAILED : ticket)
		};
#endif
		d_step {
			request = FAILED;
			holder = NOBODY;
#ifndef CALL
			outcomes++;
#endif
			assert(outcomes <= 1)
		}
	fi;
	ok = false
}

inline recover()
{
	atomic {
		if
		:: (dead & ~recovered) & 1 -> victim = 0
		:: (dead & ~recovered) & 2 -> victim = 1
		:: (dead & ~recovered) & 4 -> victim = 2
		fi
	};
#ifdef BUG_SWEEP_FIRST
	sweep();
#endif
	if
	:: is_ours -> end_lease()
	:: else
	fi;
	sweep();
	d_step { recovered = recovered | 1 << victim; victim = 0 }
}

/* If it is killed, another member starts again. */
active proctype recovery() MAY_MOVE
{
	byte victim, seen;
	bool ok;

	do
	:: { do :: recover() od } unless d_step { hit == _pid; hit = NOBODY; victim = 0; seen = 0; ok = false }
	od
}

/* A consumer of the output, or the caller. */
active proctype reader() MAY_MOVE
{
end:	do
	:: atomic { named && result == SENT -> result = HELD; owner = _pid; serial++; unread-- };
		named = false;
		result = FREE
#ifdef CALL
	:: atomic { ticket == PENDING && !cancelled -> ticket = FREE; cancelled = true }
#endif
	od
}

/* The last worker lives, so that there is always one to take the message. */
active proctype fate() MAY_MOVE
{
	do
	:: d_step { !(dead & 1); dead = dead | 1; hit = 0 }
	:: d_step { !(dead & 2); dead = dead | 2; hit = 1 }
	:: d_step { dead != recovered; hit = WORKERS }
	:: break
	od;
	timeout;
	assert(outcomes + cancelled == 1 && !unread);
	assert(result == FREE && (request == FREE || request == FAILED))
}
