/* Remote keys: damage is refused, and a forged key maps nothing that cannot be touched. */
#include <ucp/rma/rma.h>

#include "fuzz.h"

#include <sys/syscall.h>
#include <unistd.h>

static test_peer_t self = {.sends = true, .receives = true, .channel = -1};
static struct ucp_region_description genuine;
static _Atomic pid_t other_name;

/* In /proc a thread looks like another process, so no key need name one that is not ours. */
static void *lend_name(void *unused)
{
    other_name = (pid_t)syscall(SYS_gettid);
    for (;;)
        pause();
    return unused;
}

void fuzz_set_up(void)
{
    const ucp_mem_map_params_t params = {.field_mask = UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                                                       UCP_MEM_MAP_PARAM_FIELD_FLAGS,
                                         .length = 10000,
                                         .flags = UCP_MEM_MAP_ALLOCATE};
    pthread_t thread;
    ucp_mem_h region;
    void *packed;
    size_t size;

    CHECK_EQ(0, pthread_create(&thread, NULL, lend_name, NULL));
    WAIT_UNTIL(other_name != 0, false);
    self.context = test_context_new(UCP_FEATURE_RMA | UCP_FEATURE_TAG, NULL);
    self.worker = test_worker_new(self.context, UCS_THREAD_MODE_SINGLE);
    test_peer_connect(&self);
    skiff_port_retire(&self.worker->port);
    WAIT_OK(self.worker, ucp_tag_send_nbx(self.ep, NULL, 0, 0, &test_plain));
    self.ep->link->shm.pid = other_name;
    CHECK_OK(ucp_mem_map(self.context, &params, &region));
    CHECK_OK(ucp_rkey_pack(self.context, region, &packed, &size));
    CHECK_EQ(sizeof(genuine), size);
    memcpy(&genuine, packed, size);
    ucp_rkey_buffer_release(packed);
}

static void check_reach(ucp_rkey_h key, uint64_t offset)
{
    void *byte;

    if (ucp_rkey_ptr(key, key->region.offer.address + offset, &byte) == UCS_OK) {
        REQUIRE(offset < key->region.length);
        if (key->owns_mapping)
            REQUIRE(*(volatile char *)byte == 0);
    }
}

void fuzz_one(input_t *input)
{
    const uint64_t descriptors = fuzz_open_descriptors();
    const uint8_t choice = input_byte(input);
    const bool is_forged = choice & 1;
    const bool is_foreign = choice & 2;
    struct ucp_region_description packed = genuine;
    const bool is_damaged = input_damage(input, &packed, sizeof(packed));
    ucp_rkey_h key;

    self.ep->transport = is_foreign ? &skiff_shm_transport : &skiff_self_transport;
    if (is_forged) {
        packed.pid = is_foreign ? other_name : getpid();
        packed.checksum =
            skiff_checksum(&packed, offsetof(struct ucp_region_description, checksum));
    }
    const bool is_accepted = ucp_ep_rkey_unpack(self.ep, &packed, &key) == UCS_OK;
    REQUIRE(is_forged || is_accepted != is_damaged);
    if (is_accepted) {
        REQUIRE(!key->owns_mapping || packed.inode == genuine.inode);
        REQUIRE(is_damaged || key->owns_mapping == (is_forged && is_foreign));
        check_reach(key, 0);
        check_reach(key, packed.length - 1);
        check_reach(key, packed.length);
        ucp_rkey_destroy(key);
    }
    REQUIRE(fuzz_open_descriptors() == descriptors);
}
