// Imported memory. Each test prints whether the driver used it in place.
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

#include "support/devices.h"

enum {
    PAGE = 4096,
    BYTES = 16 * PAGE,
    WORDS = 3001,
};

static void count_release(void *count)
{
    ++*(int *)count;
}

static rp_tensor *import_words(const rig *r, rp_import memory, const char *what)
{
    rp_tensor *tensor;
    memory.size = sizeof memory;
    assert_ok(
        rp_device_import_tensor(r->device, &memory, RP_UINT32, 1, (int64_t[]){WORDS}, &tensor));
    const char *reason = rp_tensor_copy_reason(tensor);
    print_message("%s: %s%s\n", what, reason ? "copied, since " : "in place", reason ? reason : "");
    return tensor;
}

// The device must see each new content of `words`, and change nothing around them.
static void check_both_ways(const rig *r, rp_tensor *tensor, uint32_t *words)
{
    rp_tensor *own = make_words(r, RP_MEMORY_DEVICE, WORDS, NULL);
    rp_sequence_clear(r->sequence);
    assert_ok(rp_sequence_copy(r->sequence, (rp_range){tensor}, (rp_range){own}));
    record_mix(r, r->sequence, (rp_range){own}, (rp_range){tensor}, (mix_parameters){WORDS, 1, 5});
    for (uint32_t round = 0; round < 3; round++) {
        for (uint32_t i = 0; i <= WORDS; i++)
            words[i] = i + round;
        // The second submission works on what the first wrote.
        assert_ok(rp_sequence_submit(r->sequence, NULL, 0, NULL));
        assert_ok(rp_sequence_run(r->sequence));
        for (uint32_t i = 0; i < WORDS; i++)
            assert_int_equal(words[i], 4 * (4 * (i + round) + 5) + 5);
        assert_int_equal(words[WORDS], WORDS + round);
        assert_int_equal(first_word(tensor), words[0]);
    }
    rp_sequence_clear(r->sequence);
    rp_tensor_release(own);
}

static void host_memory_stays_live_in_place_or_copied(void **state)
{
    const rig *r = *state;
    uint8_t *pages = aligned_alloc(PAGE, BYTES);
    const size_t offsets[] = {0, PAGE + 1024, 4};
    for (size_t i = 0; i < 3; i++) {
        int releases = 0;
        char what[64];
        snprintf(what, sizeof what, "host memory at offset %zu", offsets[i]);
        rp_import memory = {.kind = RP_IMPORT_HOST,
                            .data = pages,
                            .byte_count = BYTES,
                            .offset = offsets[i],
                            .release = count_release,
                            .user_data = &releases};
        rp_tensor *tensor = import_words(r, memory, what);
        assert_ptr_equal(rp_tensor_data(tensor), pages + offsets[i]);
        check_both_ways(r, tensor, rp_tensor_data(tensor));
        assert_int_equal(releases, 0);
        rp_tensor_release(tensor);
        assert_int_equal(releases, 1);
    }
    free(pages);
}

static void a_kernel_cannot_write_past_an_odd_size(void **state)
{
    const rig *r = *state;
    uint8_t *page = memset(aligned_alloc(PAGE, PAGE), 1, PAGE);
    rp_import memory = {sizeof memory, RP_IMPORT_HOST, .data = page, .byte_count = PAGE};
    rp_tensor *tensor, *zeros = make_words(r, RP_MEMORY_DEVICE, 2, (uint32_t[2]){0});
    assert_ok(rp_device_import_tensor(r->device, &memory, RP_UINT8, 1, (int64_t[]){5}, &tensor));
    assert_non_null(strstr(rp_tensor_copy_reason(tensor), "multiple of 4"));
    record_mix(r, r->sequence, (rp_range){zeros}, (rp_range){tensor},
               (mix_parameters){2, 0, 0x02020202});
    assert_ok(rp_sequence_run(r->sequence));
    assert_memory_equal(page, "\2\2\2\2\2\1\1\1", 8);
    rp_sequence_clear(r->sequence);
    rp_tensor_release(tensor);
    rp_tensor_release(zeros);
    free(page);
}

static void a_memfd_is_mapped_and_may_be_read_only(void **state)
{
    const rig *r = *state;
    int file = memfd_create("frames", 0);
    assert_int_equal(ftruncate(file, BYTES), 0);
    uint32_t *words = mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    char path[64];
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    int read_only = open(path, O_RDONLY);

    rp_import memory = {sizeof memory, RP_IMPORT_DMA_BUF, file, .byte_count = BYTES, PAGE};
    rp_tensor *tensor = import_words(r, memory, "a memfd"), *refused;
    close(file);
    check_both_ways(r, tensor, words + PAGE / 4);

    memory.descriptor = read_only;
    assert_fails(rp_device_import_tensor(r->device, &memory, RP_UINT32, 0, NULL, &refused),
                 RP_ERROR_ARGUMENT, "Import it as read-only");
    memory.is_read_only = true;
    rp_tensor *source = import_words(r, memory, "a read-only memfd");
    rp_tensor *copy = make_words(r, RP_MEMORY_DEVICE, WORDS, NULL);
    assert_fails(rp_sequence_copy(r->sequence, (rp_range){copy}, (rp_range){source}),
                 RP_ERROR_ARGUMENT, "read-only");
    assert_fails(rp_tensor_write(source, 0, words, 4), RP_ERROR_ARGUMENT, "read-only");
    words[PAGE / 4] = 77;
    assert_ok(rp_sequence_copy(r->sequence, (rp_range){source}, (rp_range){copy}));
    assert_ok(rp_sequence_run(r->sequence));
    assert_int_equal(first_word(copy), 77);

    memory.byte_count = 2 * (size_t)BYTES;
    assert_fails(rp_device_import_tensor(r->device, &memory, RP_UINT32, 0, NULL, &refused),
                 RP_ERROR_ARGUMENT, "has 65536 bytes");
    close(read_only);
    munmap(words, BYTES);
    rp_tensor_release(tensor);
    rp_tensor_release(source);
    rp_tensor_release(copy);
}

// A mapping of /dev/zero is no file's, so it takes the way of a dma-buf that the driver refuses.
static void a_descriptor_that_the_driver_refuses_is_copied(void **state)
{
    const rig *r = *state;
    int zeros = open("/dev/zero", O_RDWR);
    rp_import memory = {.kind = RP_IMPORT_DMA_BUF, .descriptor = zeros, .byte_count = BYTES};
    rp_tensor *tensor = import_words(r, memory, "a descriptor that is no dma-buf");
    close(zeros);
    assert_non_null(rp_tensor_copy_reason(tensor));
    check_both_ways(r, tensor, rp_tensor_data(tensor));
    rp_tensor_release(tensor);
}

// What is written through one of two tensors over the same memory can be read through the other.
static void check_aliases(const rig *r, rp_tensor *written, rp_tensor *read)
{
    uint32_t words[WORDS];
    rp_sequence_clear(r->sequence);
    assert_ok(rp_sequence_fill(r->sequence, (rp_range){written}, 2));
    rp_tensor *ones = make_words(r, RP_MEMORY_DEVICE, WORDS, NULL);
    assert_ok(rp_sequence_fill(r->sequence, (rp_range){ones}, 1));
    record_mix(r, r->sequence, (rp_range){ones}, (rp_range){written},
               (mix_parameters){WORDS, 7, 9});
    assert_ok(rp_sequence_run(r->sequence));
    assert_ok(rp_tensor_read(read, 0, words, sizeof words));
    for (int i = 0; i < WORDS; i++)
        assert_int_equal(words[i], 2 * 7 + 3 + 9);
    rp_sequence_clear(r->sequence);
    rp_tensor_release(ones);
}

static void the_applications_buffer_is_used_and_left_alive(void **state)
{
    const rig *r = *state;
    rp_tensor *owner = make_words(r, RP_MEMORY_DEVICE, WORDS, NULL);
    rp_import memory = {.kind = RP_IMPORT_BUFFER,
                        .buffer = rp_tensor_handle(owner),
                        .byte_count = 4 * (size_t)WORDS};
    rp_tensor *tensor = import_words(r, memory, is_vulkan(r) ? "a VkBuffer" : "a cl_mem");
    assert_null(rp_tensor_copy_reason(tensor));
    check_aliases(r, tensor, owner);
    rp_tensor_release(tensor);
    check_aliases(r, owner, owner);
    rp_tensor_release(owner);
}

#define FIND(name) PFN_##name name = (PFN_##name)find(handles->instance, #name)

// Has Vulkan export some memory, and imports it twice. Returns false if it cannot be exported.
static bool check_exported(const rig *r, rp_import_kind kind, const char *what)
{
    const rp_vulkan_handles *handles = rp_device_get_vulkan(r->device);
    void *symbol = dlsym(dlopen("libvulkan.so.1", RTLD_NOW), "vkGetInstanceProcAddr");
    PFN_vkGetInstanceProcAddr find;
    memcpy(&find, &symbol, sizeof find);
    FIND(vkGetPhysicalDeviceExternalBufferProperties);
    FIND(vkGetPhysicalDeviceMemoryProperties);
    FIND(vkEnumerateDeviceExtensionProperties);
    FIND(vkAllocateMemory);
    FIND(vkGetMemoryFdKHR);
    FIND(vkFreeMemory);

    static VkExtensionProperties extensions[1024];
    uint32_t count = 1024, at = 0;
    bool is_dma_buf = kind == RP_IMPORT_DMA_BUF;
    const char *needed =
        is_dma_buf ? "VK_EXT_external_memory_dma_buf" : "VK_KHR_external_memory_fd";
    vkEnumerateDeviceExtensionProperties(handles->physical_device, NULL, &count, extensions);
    while (at < count && strcmp(extensions[at].extensionName, needed) != 0)
        at++;
    if (at == count || info_of(r)->api_minor == 0)
        return false;
    VkPhysicalDeviceExternalBufferInfo query = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_EXTERNAL_BUFFER_INFO,
        .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT,
        .handleType = is_dma_buf ? VK_EXTERNAL_MEMORY_HANDLE_TYPE_DMA_BUF_BIT_EXT
                                 : VK_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_FD_BIT};
    VkExternalBufferProperties support = {VK_STRUCTURE_TYPE_EXTERNAL_BUFFER_PROPERTIES};
    vkGetPhysicalDeviceExternalBufferProperties(handles->physical_device, &query, &support);
    if (!(support.externalMemoryProperties.externalMemoryFeatures &
          VK_EXTERNAL_MEMORY_FEATURE_EXPORTABLE_BIT))
        return false;

    VkPhysicalDeviceMemoryProperties types;
    vkGetPhysicalDeviceMemoryProperties(handles->physical_device, &types);
    uint32_t type = 0;
    while (!(types.memoryTypes[type].propertyFlags & VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT))
        type++;
    VkExportMemoryAllocateInfo exported = {VK_STRUCTURE_TYPE_EXPORT_MEMORY_ALLOCATE_INFO,
                                           .handleTypes = query.handleType};
    VkMemoryAllocateInfo info = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, &exported, BYTES, type};
    VkMemoryGetFdInfoKHR get = {VK_STRUCTURE_TYPE_MEMORY_GET_FD_INFO_KHR,
                                .handleType = query.handleType};
    rp_import memory = {.kind = kind, .byte_count = BYTES, PAGE, .vulkan_memory_type = type};
    if (vkAllocateMemory(handles->device, &info, NULL, &get.memory) != VK_SUCCESS)
        return false;
    VkResult result = vkGetMemoryFdKHR(handles->device, &get, &memory.descriptor);
    if (result == VK_SUCCESS) {
        rp_tensor *one = import_words(r, memory, what), *other = import_words(r, memory, what);
        close(memory.descriptor);
        check_aliases(r, one, other);
        rp_tensor_release(one);
        rp_tensor_release(other);
    }
    vkFreeMemory(handles->device, get.memory, NULL);
    return result == VK_SUCCESS;
}

static void an_opaque_descriptor_is_used_in_place(void **state)
{
    const rig *r = *state;
    if (is_vulkan(r)) {
        if (!check_exported(r, RP_IMPORT_OPAQUE_FD, "an opaque descriptor"))
            skip();
        return;
    }
    rp_tensor *tensor;
    int file = memfd_create("opaque", 0);
    rp_import memory = {sizeof memory, RP_IMPORT_OPAQUE_FD, file, .byte_count = BYTES};
    assert_fails(rp_device_import_tensor(r->device, &memory, RP_UINT32, 0, NULL, &tensor),
                 RP_ERROR_UNSUPPORTED, "only through Vulkan");
    close(file);
}

static void a_dma_buf_is_imported(void **state)
{
    if (!is_vulkan(*state) || !check_exported(*state, RP_IMPORT_DMA_BUF, "a dma-buf"))
        skip();
}

static void a_wrong_import_is_refused_and_releases_nothing(void **state)
{
    const rig *r = *state;
    uint32_t words[4];
    const struct {
        rp_import memory;
        const char *message;
    } cases[] = {
        {{.kind = 0}, "not a kind"},
        {{.kind = RP_IMPORT_HOST, .byte_count = 16}, "data is NULL"},
        {{.kind = RP_IMPORT_HOST, .data = words, .byte_count = 15}, "pass the end"},
        {{.kind = RP_IMPORT_HOST, .data = words, .byte_count = 16, SIZE_MAX - 3}, "pass the end"},
        {{.kind = RP_IMPORT_HOST, .data = words, .byte_count = 32, 2}, "misaligned"},
        {{.kind = RP_IMPORT_DMA_BUF, .descriptor = -1, .byte_count = 16}, "descriptor -1"},
        {{.kind = RP_IMPORT_BUFFER, .byte_count = 16}, "none"},
    };
    int releases = 0;
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        rp_import memory = cases[i].memory;
        memory.size = sizeof memory;
        memory.release = count_release;
        memory.user_data = &releases;
        rp_tensor *tensor;
        assert_fails(
            rp_device_import_tensor(r->device, &memory, RP_UINT32, 1, (int64_t[]){4}, &tensor),
            RP_ERROR_ARGUMENT, cases[i].message);
    }
    assert_int_equal(releases, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(host_memory_stays_live_in_place_or_copied),
        cmocka_unit_test(a_kernel_cannot_write_past_an_odd_size),
        cmocka_unit_test(a_wrong_import_is_refused_and_releases_nothing),
        cmocka_unit_test(the_applications_buffer_is_used_and_left_alive),
        cmocka_unit_test(a_memfd_is_mapped_and_may_be_read_only),
        cmocka_unit_test(a_descriptor_that_the_driver_refuses_is_copied),
        cmocka_unit_test(an_opaque_descriptor_is_used_in_place),
        cmocka_unit_test(a_dma_buf_is_imported),
    };
    setvbuf(stdout, NULL, _IOLBF, 0);
    return run_device_tests(tests, NULL);
}
