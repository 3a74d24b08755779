/*
 * Sleeping and waking, as in src/uct/polling.c and src/uct/link/shm.c: a receiver polls, cools its
 * link, arms and sleeps, while a sender commits frames and another thread signals. A lost wake-up
 * shows as a receiver that sleeps for good. As on x86, a plain store waits in its thread's buffer
 * until a fence, an atomic operation or a moment that spin chooses.
 *
 * BROKEN=1 omits the sender's fence, and BROKEN=2 the receiver's.
 * BROKEN=3 leaves a link cold whose sender has rung, but whose ring is empty by now.
 * BROKEN=4 disarms before it writes, and BROKEN=5 disarms whichever sleep it finds by then.
 */
#define FRAMES 3

#define COMMITTED      0
#define WANTS_DOORBELL 1
#define ARMED          2

#define SENDER   0
#define RECEIVER 1

byte memory[3];
bool rung, woken; /* the doorbell's bit and the eventfd, which only change atomically */

chan buffer[2] = [2] of { byte, byte };
byte buffered[6], newest[6]; /* by thread and place: a thread sees its own stores */

#define OWN(thread, place)  ((thread) * 3 + (place))
#define LOAD(thread, place) (buffered[OWN(thread, place)] > 0 -> newest[OWN(thread, place)] : memory[place])

inline store(thread, place, value)
{
    atomic {
        buffer[thread]!place, value;
        buffered[OWN(thread, place)]++;
        newest[OWN(thread, place)] = value
    }
}

inline fence(thread)
{
    empty(buffer[thread])
}

active [2] proctype write_back()
{
    byte place, value;
end:
    do
    :: atomic {
           buffer[_pid]?place, value;
           memory[place] = value;
           buffered[OWN(_pid, place)]--;
           place = 0; value = 0
       }
    od
}

inline wake()
{
    number = memory[ARMED];
    if
    :: number != 0 ->
#if BROKEN == 4
       memory[ARMED] = 0;
end_before_writing:
       may_go_on;
       woken = true
#else
end_before_writing:
       may_go_on;
       woken = true;
       atomic { memory[ARMED] = (BROKEN == 5 || memory[ARMED] == number -> 0 : memory[ARMED]) }
#endif
    :: else
    fi;
    number = 0
}

active proctype sender()
{
    byte frame, number;
    bool may_go_on = true;

    for (frame : 1 .. FRAMES) {
        store(SENDER, COMMITTED, frame);
#if BROKEN != 1
        fence(SENDER);
#endif
        if
        :: LOAD(SENDER, WANTS_DOORBELL) ->
           store(SENDER, WANTS_DOORBELL, false);
           fence(SENDER);
           rung = true;
           wake()
        :: else
        fi
    }
}

/* Stands for the service thread, and for the senders of other links, which may die or stop. */
active proctype bystander()
{
    byte number;
    bool may_go_on;

    select(may_go_on : 0 .. 1);
    wake()
}

#define HAS_FRAME (memory[COMMITTED] > taken)

inline heat_if_needed()
{
    if
    :: HAS_FRAME -> is_hot = true
    :: else ->
#if BROKEN != 3
       is_hot = is_hot || !LOAD(RECEIVER, WANTS_DOORBELL)
#else
       skip
#endif
    fi
}

inline cool()
{
    if
    :: is_hot && !LOAD(RECEIVER, WANTS_DOORBELL) ->
       store(RECEIVER, WANTS_DOORBELL, true);
       fence(RECEIVER)
    :: else -> is_hot = false
    fi;
    heat_if_needed()
}

inline arm_and_sleep()
{
    if
    :: is_hot -> store(RECEIVER, WANTS_DOORBELL, true)
    :: else
    fi;
    sleeps++;
    store(RECEIVER, ARMED, sleeps);
#if BROKEN != 2
    fence(RECEIVER);
#endif
    is_busy = is_hot && HAS_FRAME;
    is_busy = is_busy || rung;
    if
    :: is_busy -> store(RECEIVER, ARMED, 0)
    :: else -> woken
    fi
}

active proctype receiver()
{
    byte taken, sleeps;
    bool is_hot = true, is_busy;

    do
    :: taken == FRAMES -> break
    :: else ->
       if
       :: cool()
       :: skip
       fi;
       if
       :: rung -> fence(RECEIVER); rung = false; heat_if_needed()
       :: else
       fi;
       if
       :: is_hot && HAS_FRAME -> taken++
       :: else ->
          if
          :: woken -> woken = false
          :: else -> arm_and_sleep()
          fi
       fi
    od
}
