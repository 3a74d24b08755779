/*
 * The ring of src/uct/link/ring.h, a word at a time, for frames of any length and any payload.
 * The consumer must get each frame once, in order and intact, and neither side may get stuck.
 *
 * BROKEN=1 omits the check for old payload that looks like the next stamp.
 * BROKEN=2 gives a frame's space back before reading it.
 */
#define SIZE    4
#define LONGEST 3 /* words in a frame, with its first */
#define FRAMES  5

/* A word is a stamp and a length. A payload may look like any word; these look like next lap's. */
#define WORD(position, length) (((position) + 1) * 4 + (length))
#define STAMP(word)            ((word) / 4)
#define PAYLOAD(frame, place)  WORD((place) + SIZE, 1 + (frame) % LONGEST)

byte ring[SIZE + LONGEST]; /* with the slack */
byte consumed;
byte lengths[FRAMES]; /* what was sent, for the assertions alone */

active proctype producer()
{
    byte position, limit, frame, length, end, i;

    for (frame : 0 .. FRAMES - 1) {
        select(length : 1 .. LONGEST);
        end = position + length;
        if
        :: end > limit -> atomic { end <= consumed + SIZE -> limit = consumed + SIZE }
        :: else
        fi;
        for (i : 1 .. length - 1) {
            ring[position % SIZE + i] = PAYLOAD(frame, position + i)
        }
#if BROKEN != 1
        if
        :: STAMP(ring[end % SIZE]) == end + 1 -> ring[end % SIZE] = 0
        :: else
        fi;
#endif
        atomic { ring[position % SIZE] = WORD(position, length); lengths[frame] = length }
        position = end
    }
}

active proctype consumer()
{
    byte position, frame, length, i;

    for (frame : 0 .. FRAMES - 1) {
        atomic {
            STAMP(ring[position % SIZE]) == position + 1 -> length = ring[position % SIZE] % 4;
            assert(length == lengths[frame])
        }
#if BROKEN == 2
        consumed = position + length;
#endif
        for (i : 1 .. length - 1) {
            assert(ring[position % SIZE + i] == PAYLOAD(frame, position + i))
        }
        position = position + length;
        consumed = position
    }
}
