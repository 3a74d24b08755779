/* Point-to-point messages: send modes, sizes, order, probes, cancellation and wildcards. */
#include "mpi_parts.h"

typedef int (*send_function)(const void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *);

static const int lengths[] = {0, SMALL, MEDIUM, LARGE};

static void ring_with_posted_receive(send_function start_send, int length)
{
    int *out = new_pattern(length, rank);
    int *in = new_blank(length + 1);
    MPI_Request send, receive;
    MPI_Status status;

    MPI_Irecv(in, length + 1, MPI_INT, left, 1, WORLD, &receive);
    MPI_Barrier(WORLD);
    start_send(out, length, MPI_INT, right, 1, WORLD, &send);
    MPI_Wait(&receive, &status);
    MPI_Wait(&send, MPI_STATUS_IGNORE);
    EXPECT_EQ(ints_in(&status), length);
    EXPECT_PATTERN(in, length, left);
    EXPECT_EQ(in[length], 0);
    free(in);
    free(out);
}

static void blocking_and_buffered_sends_arrive(int length)
{
    int space = length * (int)sizeof(int) + MPI_BSEND_OVERHEAD;
    int *attached = new_blank(space);
    int *out = new_pattern(length, rank);
    int *in = new_blank(length);
    int partner = rank ^ 1;

    for (int turn = 0; turn < 2; turn++) {
        if (rank % 2 == turn)
            MPI_Send(out, length, MPI_INT, partner, 2, WORLD);
        else
            MPI_Recv(in, length, MPI_INT, partner, 2, WORLD, MPI_STATUS_IGNORE);
    }
    EXPECT_PATTERN(in, length, partner);

    MPI_Sendrecv(out, length, MPI_INT, rank, 2, in, length, MPI_INT, rank, 2, WORLD,
                 MPI_STATUS_IGNORE);
    EXPECT_PATTERN(in, length, rank);

    MPI_Buffer_attach(attached, space);
    MPI_Bsend(out, length, MPI_INT, right, 2, WORLD);
    MPI_Recv(in, length, MPI_INT, left, 2, WORLD, MPI_STATUS_IGNORE);
    MPI_Buffer_detach((void *)&attached, &space);
    EXPECT_PATTERN(in, length, left);
    free(attached);
    free(in);
    free(out);
}

static void synchronous_send_waits_for_its_receive(void)
{
    MPI_Request send;
    int done, in;

    MPI_Issend(&rank, 1, MPI_INT, right, 3, WORLD, &send);
    MPI_Probe(left, 3, WORLD, MPI_STATUS_IGNORE);
    MPI_Barrier(WORLD);
    MPI_Test(&send, &done, MPI_STATUS_IGNORE);
    EXPECT_EQ(done, 0);
    MPI_Barrier(WORLD);
    MPI_Recv(&in, 1, MPI_INT, left, 3, WORLD, MPI_STATUS_IGNORE);
    MPI_Wait(&send, MPI_STATUS_IGNORE);
    EXPECT_EQ(in, left);
}

/* Alternates between the ways to find and take a message that is already waiting. */
static void receive_after_probe(int *in, int number, MPI_Status *status)
{
    MPI_Message message;
    MPI_Request receive;
    int found = 0;

    switch (number % 3) {
    case 0:
        while (!found)
            MPI_Iprobe(left, MPI_ANY_TAG, WORLD, &found, status);
        MPI_Recv(in, ints_in(status), MPI_INT, left, MPI_ANY_TAG, WORLD, status);
        break;
    case 1:
        MPI_Mprobe(left, MPI_ANY_TAG, WORLD, &message, status);
        MPI_Mrecv(in, ints_in(status), MPI_INT, &message, status);
        break;
    default:
        while (!found)
            MPI_Improbe(left, MPI_ANY_TAG, WORLD, &found, &message, status);
        MPI_Imrecv(in, ints_in(status), MPI_INT, &message, &receive);
        MPI_Wait(&receive, status);
    }
}

static void unexpected_messages_keep_their_order(void)
{
    MPI_Request sends[3 * COUNT_OF(lengths)];
    int *out = new_pattern(LARGE, rank);

    for (int i = 0; i < COUNT_OF(sends); i++)
        MPI_Isend(out, lengths[i % COUNT_OF(lengths)], MPI_INT, right, i, WORLD, &sends[i]);
    for (int i = 0; i < COUNT_OF(sends); i++) {
        int length = lengths[i % COUNT_OF(lengths)];
        int *in = new_blank(length);
        MPI_Status status;

        receive_after_probe(in, i, &status);
        EXPECT_EQ(status.MPI_TAG, i);
        EXPECT_EQ(ints_in(&status), length);
        EXPECT_PATTERN(in, length, left);
        free(in);
    }
    wait_for_all(COUNT_OF(sends), sends);
    free(out);
}

static void a_flood_is_matched_by_tag_in_reverse(void)
{
    MPI_Request sends[500];
    int *out = new_pattern(COUNT_OF(sends), rank);
    int *in = new_blank(COUNT_OF(sends));

    for (int i = 0; i < COUNT_OF(sends); i++)
        MPI_Isend(&out[i], 1, MPI_INT, right, i, WORLD, &sends[i]);
    for (int i = COUNT_OF(sends) - 1; i >= 0; i--)
        MPI_Recv(&in[i], 1, MPI_INT, left, i, WORLD, MPI_STATUS_IGNORE);
    wait_for_all(COUNT_OF(sends), sends);
    EXPECT_PATTERN(in, COUNT_OF(sends), left);
    free(in);
    free(out);
}

static void cancelled_receive_takes_no_message(int source)
{
    MPI_Request receive;
    MPI_Status status;
    int untouched = -1;
    int cancelled, in;

    MPI_Irecv(&untouched, 1, MPI_INT, source, 4, WORLD, &receive);
    MPI_Cancel(&receive);
    MPI_Wait(&receive, &status);
    MPI_Test_cancelled(&status, &cancelled);
    EXPECT(cancelled);
    MPI_Barrier(WORLD);
    MPI_Sendrecv(&rank, 1, MPI_INT, right, 4, &in, 1, MPI_INT, left, 4, WORLD, &status);
    EXPECT_EQ(in, left);
    EXPECT_EQ(untouched, -1);
}

static void persistent_requests_restart(int length)
{
    int *out = new_blank(length);
    int *in = new_blank(length);
    MPI_Request requests[2];

    MPI_Recv_init(in, length, MPI_INT, left, 5, WORLD, &requests[0]);
    MPI_Send_init(out, length, MPI_INT, right, 5, WORLD, &requests[1]);
    for (int pass = 0; pass < 2; pass++) {
        fill_pattern(out, length, rank + pass);
        MPI_Startall(2, requests);
        wait_for_all(2, requests);
        EXPECT_PATTERN(in, length, left + pass);
    }
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
    free(in);
    free(out);
}

static void truncation_is_reported(int length)
{
    int *out = new_pattern(length, rank);
    int *in = new_blank(length);
    MPI_Request send;
    int error;

    MPI_Isend(out, length, MPI_INT, right, 6, WORLD, &send);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Error_class(MPI_Recv(in, length - 1, MPI_INT, left, 6, WORLD, MPI_STATUS_IGNORE), &error);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
    MPI_Wait(&send, MPI_STATUS_IGNORE);
    EXPECT_EQ(error, MPI_ERR_TRUNCATE);
    EXPECT_EQ(in[length - 1], 0);
    free(in);
    free(out);
}

void test_point_to_point(void)
{
    for (int i = 0; i < COUNT_OF(lengths); i++) {
        ring_with_posted_receive(MPI_Isend, lengths[i]);
        ring_with_posted_receive(MPI_Issend, lengths[i]);
        blocking_and_buffered_sends_arrive(lengths[i]);
        persistent_requests_restart(lengths[i]);
    }
    ring_with_posted_receive(MPI_Irsend, MEDIUM);
    ring_with_posted_receive(MPI_Isend, 8 * LARGE);
    synchronous_send_waits_for_its_receive();
    unexpected_messages_keep_their_order();
    a_flood_is_matched_by_tag_in_reverse();
    cancelled_receive_takes_no_message(left);
    truncation_is_reported(SMALL);
    truncation_is_reported(LARGE);
}

static void every_sender_is_heard_once(int length, int arrives_first)
{
    MPI_Request sends[ranks];
    MPI_Request receives[ranks];
    int *out = new_pattern(length, rank);
    int *in = new_blank(ranks * length);
    int *heard = new_blank(ranks);

    for (int step = 0; step < 2; step++) {
        int sending = step != arrives_first;

        for (int i = 0; i < ranks; i++) {
            if (sending)
                MPI_Isend(out, length, MPI_INT, i, 7, WORLD, &sends[i]);
            else
                MPI_Irecv(&in[(size_t)i * length], length, MPI_INT, MPI_ANY_SOURCE, 7, WORLD,
                          &receives[i]);
        }
        for (int i = 0; i < ranks && sending && arrives_first; i++)
            MPI_Probe(i, 7, WORLD, MPI_STATUS_IGNORE);
        MPI_Barrier(WORLD);
    }
    for (int i = 0; i < ranks; i++) {
        MPI_Status status;

        MPI_Wait(&receives[i], &status);
        EXPECT_EQ(heard[status.MPI_SOURCE]++, 0);
        EXPECT_PATTERN(&in[(size_t)i * length], length, status.MPI_SOURCE);
    }
    wait_for_all(ranks, sends);
    /* Or a quick rank's next message could match a slow rank's receive. */
    MPI_Barrier(WORLD);
    free(heard);
    free(in);
    free(out);
}

void test_any_source(void)
{
    for (int arrives_first = 0; arrives_first < 2; arrives_first++) {
        every_sender_is_heard_once(SMALL, arrives_first);
        every_sender_is_heard_once(LARGE, arrives_first);
    }
    cancelled_receive_takes_no_message(MPI_ANY_SOURCE);
}
