/* Uses each profiling macro a known number of times, at a known depth, on two threads. */
#include <ucs/profile/profile_on.h>

#include <pthread.h>
#include <stdlib.h>

static int square(int value)
{
    UCS_PROFILE_SAMPLE("squaring");
    return value * value;
}

UCS_PROFILE_FUNC(int, sum_of_squares, (count), int count)
{
    int sum = 0;

    for (int i = 1; i <= count; i++)
        sum += UCS_PROFILE_CALL(square, i);
    return sum;
}

static void *other_thread(void *argument)
{
    UCS_PROFILE_NAMED_CALL("elsewhere", square, 1);
    return argument;
}

int main(void)
{
    pthread_t thread;
    int total = 0;

    for (int i = 0; i < 2; i++)
        UCS_PROFILE_CODE("block", { total += sum_of_squares(3); });
    if (pthread_create(&thread, NULL, other_thread, NULL) != 0 || pthread_join(thread, NULL) != 0)
        return EXIT_FAILURE;
    return total == 28 ? EXIT_SUCCESS : EXIT_FAILURE;
}
