/* The small things that clients import: status text, lists, locks, classes, names and addresses. */
#include "ucs_test.h"

#include <ucs/datastruct/list.h>
#include <ucs/sys/sock.h>
#include <ucs/sys/string.h>
#include <ucs/sys/uid.h>
#include <ucs/type/class.h>
#include <ucs/type/spinlock.h>

#include <unistd.h>

static void a_status_survives_as_a_pointer(void **state)
{
    assert_int_equal(UCS_PTR_STATUS(NULL), UCS_OK);
    assert_int_equal(UCS_PTR_STATUS(&state), UCS_INPROGRESS);
    for (int code = UCS_ERR_LAST; code < 0; code++) {
        assert_true(UCS_PTR_IS_ERR(UCS_STATUS_PTR(code)));
        assert_int_equal(UCS_PTR_STATUS(UCS_STATUS_PTR(code)), code);
    }
    assert_string_equal(ucs_status_string(UCS_ERR_CANCELED), "Request canceled");
    assert_string_equal(ucs_status_string((ucs_status_t)-30), "Unknown error -30");
    assert_string_equal(ucs_status_string((ucs_status_t)9), "Unknown error 9");
}

static void a_list_keeps_its_order(void **state UCS_V_UNUSED)
{
    typedef struct {
        int digit;
        ucs_list_link_t link;
    } item_t;
    item_t items[] = {{.digit = 1}, {.digit = 2}, {.digit = 3}, {.digit = 4}};
    UCS_LIST_HEAD(list);
    UCS_LIST_HEAD(more);
    item_t *item, *next;
    int digits = 0;

    ucs_list_add_tail(&list, &items[1].link);
    ucs_list_add_head(&list, &items[0].link);
    ucs_list_splice_tail(&list, &more);
    ucs_list_add_tail(&more, &items[3].link);
    ucs_list_insert_before(&items[3].link, &items[2].link);
    ucs_list_splice_tail(&list, &more);
    assert_int_equal(ucs_list_length(&list), 4);
    assert_int_equal(ucs_list_tail(&list, item_t, link)->digit, 4);
    assert_int_equal(ucs_list_extract_head(&list, item_t, link)->digit, 1);
    ucs_list_for_each_safe(item, next, &list, link) {
        digits = 10 * digits + item->digit;
        ucs_list_del(&item->link);
        memset(item, 0, sizeof(*item));
    }
    assert_int_equal(digits, 234);
    assert_true(ucs_list_is_empty(&list));
}

static void *try_lock(void *lock)
{
    return ucs_recursive_spin_trylock(lock) ? lock : NULL;
}

static bool another_thread_gets(ucs_recursive_spinlock_t *lock)
{
    pthread_t thread;
    void *taken;

    assert_int_equal(pthread_create(&thread, NULL, try_lock, lock), 0);
    pthread_join(thread, &taken);
    return taken;
}

static void a_recursive_lock_is_held_until_its_last_unlock(void **state UCS_V_UNUSED)
{
    ucs_recursive_spinlock_t lock;

    assert_int_equal(ucs_recursive_spinlock_init(&lock, 0), UCS_OK);
    ucs_recursive_spin_lock(&lock);
    assert_true(ucs_recursive_spin_trylock(&lock));
    ucs_recursive_spin_unlock(&lock);
    assert_false(another_thread_gets(&lock));
    ucs_recursive_spin_unlock(&lock);
    assert_true(another_thread_gets(&lock));
    ucs_recursive_spinlock_destroy(&lock);
    assert_logged("while it is held");
}

typedef int base_t, derived_t;

static ucs_status_t base_t_init(base_t *self)
{
    *self = 0;
    return UCS_OK;
}
#define derived_t_init base_t_init

static UCS_CLASS_CLEANUP_FUNC(base_t)
{
    *self = 10 * *self + 1;
}

static UCS_CLASS_CLEANUP_FUNC(derived_t)
{
    *self = 10 * *self + 2;
}

UCS_CLASS_DEFINE(base_t, void)
UCS_CLASS_DEFINE(derived_t, base_t)

static void only_constructed_levels_are_destroyed(void **state UCS_V_UNUSED)
{
    static const int order_by_limit[] = {21, 0, 0, 1, 21};
    derived_t *object = ucs_class_malloc(&derived_t_class);

    for (int limit = -1; limit <= 3; limit++) {
        derived_t_init(object);
        ucs_class_call_cleanup_chain(&derived_t_class, object, limit);
        assert_int_equal(*object, order_by_limit[limit + 1]);
    }
    ucs_class_check_new_func_result(UCS_OK, object);
    assert_string_equal(logged, "");
    ucs_class_check_new_func_result(UCS_OK, NULL);
    assert_logged("a constructor reported 'Success'");
    UCS_CLASS_DELETE(derived_t, object)
}

static void strings_stay_within_their_buffers(void **state UCS_V_UNUSED)
{
    char text[64] = "#####";
    char expected[64];

    assert_string_equal(ucs_strncpy_safe(text, "abc", 0), "#####");
    assert_string_equal(ucs_strncpy_safe(text, "abc", 3), "ab");
    assert_string_equal(ucs_memunits_range_str(1024, SIZE_MAX, text, sizeof(text)), "1K..inf");
    assert_string_equal(ucs_memunits_range_str(1024, 4096, text, 4), "1K.");
    snprintf(expected, sizeof(expected), "%d.%u%%q%%", getpid(), geteuid());
    ucs_fill_filename_template("%p.%i%q%", text, sizeof(text));
    assert_string_equal(text, expected);
    ucs_fill_filename_template("%p.%e", text, strcspn(expected, ".") + 3);
    assert_int_equal(strlen(text), strcspn(expected, ".") + 2);
}

static void addresses_print_as_in_ucx(void **state UCS_V_UNUSED)
{
    struct sockaddr_in v4 = {
        .sin_family = AF_INET, .sin_port = htons(80), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    struct sockaddr_in6 v6 = {
        .sin6_family = AF_INET6, .sin6_port = htons(81), .sin6_addr = IN6ADDR_LOOPBACK_INIT};
    char text[UCS_SOCKADDR_STRING_LEN];

    assert_string_equal(ucs_sockaddr_str((void *)&v4, text, sizeof(text)), "127.0.0.1:80");
    assert_string_equal(ucs_sockaddr_str((void *)&v6, text, sizeof(text)), "::1%0:81");
    assert_string_equal(ucs_sockaddr_str(NULL, text, sizeof(text)), "<null>");
}

static void the_host_and_its_devices_keep_their_numbers(void **state UCS_V_UNUSED)
{
    ucs_sys_device_t device;

    assert_int_equal(ucs_get_system_id(), ucs_get_system_id());
    assert_string_equal(ucs_topo_sys_device_get_name(0), "<invalid>");
    for (uint16_t i = 0; i < 2 * UCS_SYS_DEVICE_ID_MAX; i++) {
        ucs_sys_bus_id_t address = {i % UCS_SYS_DEVICE_ID_MAX, 0x3b, 0, 1};

        assert_int_equal(ucs_topo_find_device_by_bus_id(&address, &device), UCS_OK);
        assert_int_equal(device, address.domain);
    }
    assert_int_equal(ucs_topo_find_device_by_bus_id(&(ucs_sys_bus_id_t){0}, &device),
                     UCS_ERR_EXCEEDS_LIMIT);
    assert_string_equal(ucs_topo_sys_device_get_name(2), "0002:3b:00.1");
    assert_string_equal(ucs_topo_sys_device_get_name(UCS_SYS_DEVICE_ID_UNKNOWN), "<unknown>");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        LOGGED_TEST(a_status_survives_as_a_pointer),
        LOGGED_TEST(a_list_keeps_its_order),
        LOGGED_TEST(a_recursive_lock_is_held_until_its_last_unlock),
        LOGGED_TEST(only_constructed_levels_are_destroyed),
        LOGGED_TEST(strings_stay_within_their_buffers),
        LOGGED_TEST(addresses_print_as_in_ucx),
        LOGGED_TEST(the_host_and_its_devices_keep_their_numbers),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
