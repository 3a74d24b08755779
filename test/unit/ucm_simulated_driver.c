/* The driver epoch and the CUDA table hooks, on the simulated driver. The cases run in order. */
#include <ucm/api/ucm.h>
#include <ucm/driver_epoch.h>

#include <cuda.h>
#include <sys/mman.h>

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#define SIZE (4 << 20)

static volatile int event_count;
static ucm_event_t last_event;

static void note_event(ucm_event_type_t type, ucm_event_t *event, void *arg)
{
    (void)type, (void)arg;
    last_event = *event;
    event_count++;
}

static CUdeviceptr allocate(void)
{
    CUcontext context;
    CUdeviceptr memory;

    assert_int_equal(CUDA_SUCCESS, cuInit(0));
    assert_int_equal(CUDA_SUCCESS, cuDevicePrimaryCtxRetain(&context, 0));
    assert_int_equal(CUDA_SUCCESS, cuCtxSetCurrent(context));
    assert_int_equal(CUDA_SUCCESS, cuMemAlloc(&memory, SIZE));
    return memory;
}

static void there_is_no_epoch_with_hooks_off(void **state)
{
    ucm_global_config_t defaults = ucm_global_opts;

    (void)state;
    ucm_global_opts.cuda_hook_modes = UCS_BIT(UCM_MMAP_HOOK_NONE);
    assert_null(skiff_ucm_driver_epoch());
    ucm_set_global_opts(&defaults);
    ucm_global_opts.enable_events = 0;
    assert_null(skiff_ucm_driver_epoch());
    ucm_set_global_opts(&defaults);
}

static void hooking_does_not_initialise_the_driver(void **state)
{
    int count;

    (void)state;
    ucm_global_opts.cuda_hook_modes = UCS_BIT(UCM_MMAP_HOOK_RELOC);
    assert_non_null(skiff_ucm_driver_epoch());
    assert_int_equal(UCS_OK, ucm_set_event_handler(UCM_EVENT_MEM_TYPE_ALLOC, 0, note_event, NULL));
    assert_int_equal(CUDA_ERROR_NOT_INITIALIZED, cuDeviceGetCount(&count));
}

static void table_hooks_see_imported_driver_calls(void **state)
{
    (void)state;
    CUdeviceptr memory = allocate();
    assert_int_equal(1, event_count);
    assert_int_equal(memory, (uintptr_t)last_event.mem_type.address);
    assert_int_equal(SIZE, last_event.mem_type.size);
    ucm_unset_event_handler(UCM_EVENT_MEM_TYPE_ALLOC, note_event, NULL);
}

static void the_epoch_counts_the_drivers_mappings_only(void **state)
{
    const _Atomic uint64_t *epoch = skiff_ucm_driver_epoch();

    (void)state;
    for (int i = 0; i < 2; i++) {
        uint64_t before = *epoch;
        assert_ptr_not_equal(MAP_FAILED,
                             mmap(NULL, SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
        assert_int_equal(before, *epoch);
        allocate();
        assert_true(*epoch > before);
    }
}

static void the_epoch_shares_its_slots_with_host_hooks(void **state)
{
    const _Atomic uint64_t *epoch = skiff_ucm_driver_epoch();

    (void)state;
    ucm_global_opts.mmap_hook_mode = UCM_MMAP_HOOK_RELOC;
    assert_int_equal(UCS_OK, ucm_set_event_handler(UCM_EVENT_MMAP, 0, note_event, NULL));
    assert_ptr_equal(epoch, skiff_ucm_driver_epoch());

    uint64_t before = *epoch;
    event_count = 0;
    allocate();
    assert_true(event_count > 0);
    assert_int_equal(event_count, *epoch - before);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(there_is_no_epoch_with_hooks_off),
        cmocka_unit_test(hooking_does_not_initialise_the_driver),
        cmocka_unit_test(table_hooks_see_imported_driver_calls),
        cmocka_unit_test(the_epoch_counts_the_drivers_mappings_only),
        cmocka_unit_test(the_epoch_shares_its_slots_with_host_hooks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
