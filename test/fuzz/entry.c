/* libFuzzer's entry points. */
#include "fuzz.h"

#include <ucs/config/global_opts.h>

#include <poll.h>

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc, (void)argv;
    setenv("UCX_NET_DEVICES", "lo", 1);
    CHECK_OK(ucs_global_opts_set_value("LOG_LEVEL", "fatal"));
    fuzz_set_up();
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    fuzz_one(&(input_t){bytes, size});
    return 0;
}

uint64_t fuzz_open_descriptors(void)
{
    struct pollfd all[64];
    uint64_t open = 0;

    for (int fd = 0; fd < (int)TEST_COUNT(all); fd++)
        all[fd] = (struct pollfd){.fd = fd};
    poll(all, TEST_COUNT(all), 0);
    for (size_t fd = 0; fd < TEST_COUNT(all); fd++)
        open |= (uint64_t) !(all[fd].revents & POLLNVAL) << fd;
    return open;
}
