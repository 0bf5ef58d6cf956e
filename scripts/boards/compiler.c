// Runs under qemu, with a board's real Vulkan driver.
//
//     compiler describe FILE          writes a gpu_description
//     compiler SECONDS RECIPE...      compiles each, and prints what the driver made of it
//
// A pipeline's output lies between "@begin RECIPE" and "@end". In it, a line "@NAME=NUMBER" is a
// statistic, and the rest is the driver's own. A compilation that outlasts SECONDS ends the
// process.
#include <stdbool.h>
#include <sys/time.h>
#include <time.h>

#include "rig.h"

static VkInstance instance;
static VkPhysicalDevice physical;
static VkDevice device;

#define EXTENSION(function) ((PFN_##function)vkGetInstanceProcAddr(instance, #function))
#define CHECK(call) REQUIRE((call) >= VK_SUCCESS)

static void find_gpu(void)
{
    VkApplicationInfo application = {VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                     .apiVersion = VK_API_VERSION_1_3};
    VkInstanceCreateInfo info = {VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                 .pApplicationInfo = &application};
    CHECK(vkCreateInstance(&info, NULL, &instance));
    CHECK(vkEnumeratePhysicalDevices(instance, &(uint32_t){1}, &physical));
    REQUIRE(physical);
}

static void describe(const char *path)
{
    static gpu_description gpu;
    size_t properties = answer_index(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2);
    for (size_t i = 0; i < COUNT_OF(answer_types); i++) {
        bool is_last = i + 1 == properties || i + 1 == COUNT_OF(answer_types);
        gpu.answers[i].head =
            (VkBaseOutStructure){answer_types[i].type, is_last ? NULL : &gpu.answers[i + 1].head};
    }
    vkGetPhysicalDeviceFeatures2(physical, &gpu.answers[0].features);
    vkGetPhysicalDeviceProperties2(physical, &gpu.answers[properties].properties);
    vkGetPhysicalDeviceMemoryProperties(physical, &gpu.memory);
    vkGetPhysicalDeviceQueueFamilyProperties(physical, &(uint32_t){1}, &gpu.first_family);
    gpu.extension_count = COUNT_OF(gpu.extensions);
    CHECK(
        vkEnumerateDeviceExtensionProperties(physical, NULL, &gpu.extension_count, gpu.extensions));
    FILE *file = fopen(path, "wb");
    REQUIRE(file && fwrite(&gpu, sizeof gpu, 1, file) == 1 && !fclose(file));
}

// Mesa's compilers heed only the features for robustness, which Redpoll leaves off too.
static void open_device(void)
{
    const char *extension = VK_KHR_PIPELINE_EXECUTABLE_PROPERTIES_EXTENSION_NAME;
    VkDeviceQueueCreateInfo queue = {VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO, .queueCount = 1,
                                     .pQueuePriorities = &(float){1}};
    VkDeviceCreateInfo info = {VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO, .queueCreateInfoCount = 1,
                               .pQueueCreateInfos = &queue, .enabledExtensionCount = 1,
                               .ppEnabledExtensionNames = &extension};
    CHECK(vkCreateDevice(physical, &info, NULL, &device));
}

static VkPipelineLayout create_layout(const recipe *wanted)
{
    VkDescriptorSetLayoutCreateInfo set_info = {VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
                                                .bindingCount = wanted->binding_count,
                                                .pBindings = wanted->bindings};
    VkDescriptorSetLayout set;
    CHECK(vkCreateDescriptorSetLayout(device, &set_info, NULL, &set));
    VkPushConstantRange range = {VK_SHADER_STAGE_COMPUTE_BIT, 0, wanted->push_bytes};
    VkPipelineLayoutCreateInfo info = {
        VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO, .setLayoutCount = 1, .pSetLayouts = &set,
        .pushConstantRangeCount = range.size > 0, .pPushConstantRanges = &range};
    VkPipelineLayout layout;
    CHECK(vkCreatePipelineLayout(device, &info, NULL, &layout));
    return layout;
}

static VkPipeline create_pipeline(const recipe *wanted, const uint32_t *code)
{
    VkShaderModuleCreateInfo module = {VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                       .codeSize = wanted->code_bytes, .pCode = code};
    VkSpecializationInfo constants = {wanted->constant_count, wanted->constants,
                                      sizeof wanted->values, wanted->values};
    VkPipelineShaderStageRequiredSubgroupSizeCreateInfo subgroup = {
        VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO,
        .requiredSubgroupSize = wanted->subgroup_size};
    VkComputePipelineCreateInfo info = {
        VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
        .flags = VK_PIPELINE_CREATE_CAPTURE_STATISTICS_BIT_KHR |
                 VK_PIPELINE_CREATE_CAPTURE_INTERNAL_REPRESENTATIONS_BIT_KHR,
        .stage = {VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                  .pNext = wanted->subgroup_size ? &subgroup : NULL, .flags = wanted->stage_flags,
                  .stage = VK_SHADER_STAGE_COMPUTE_BIT, .pName = wanted->entry,
                  .pSpecializationInfo = &constants},
        .layout = create_layout(wanted),
    };
    CHECK(vkCreateShaderModule(device, &module, NULL, &info.stage.module));
    VkPipeline pipeline;
    CHECK(vkCreateComputePipelines(device, VK_NULL_HANDLE, 1, &info, NULL, &pipeline));
    return pipeline;
}

static void print_statistics(const VkPipelineExecutableInfoKHR *which)
{
    VkPipelineExecutableStatisticKHR figures[64] = {0};
    uint32_t count = COUNT_OF(figures);
    for (uint32_t i = 0; i < count; i++)
        figures[i].sType = VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_STATISTIC_KHR;
    CHECK(EXTENSION(vkGetPipelineExecutableStatisticsKHR)(device, which, &count, figures));
    for (uint32_t i = 0; i < count; i++) {
        if (figures[i].format == VK_PIPELINE_EXECUTABLE_STATISTIC_FORMAT_UINT64_KHR)
            printf("@%s=%llu\n", figures[i].name, (unsigned long long)figures[i].value.u64);
    }
}

static void print_listings(const VkPipelineExecutableInfoKHR *which)
{
    static char texts[4][16 << 20];
    VkPipelineExecutableInternalRepresentationKHR listings[COUNT_OF(texts)];
    uint32_t count = COUNT_OF(listings);
    for (uint32_t i = 0; i < count; i++)
        listings[i] = (VkPipelineExecutableInternalRepresentationKHR){
            VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_INTERNAL_REPRESENTATION_KHR,
            .dataSize = sizeof *texts, .pData = texts[i]};
    CHECK(EXTENSION(vkGetPipelineExecutableInternalRepresentationsKHR)(device, which, &count,
                                                                       listings));
    for (uint32_t i = 0; i < count; i++)
        printf("@listing %s\n%.*s\n", listings[i].name, (int)listings[i].dataSize, texts[i]);
}

static void compile(const char *path, int limit)
{
    static recipe wanted;
    FILE *file = fopen(path, "rb");
    REQUIRE(file && fread(&wanted, sizeof wanted, 1, file) == 1);
    uint32_t *code = malloc(wanted.code_bytes);
    REQUIRE(code && fread(code, wanted.code_bytes, 1, file) == 1 && !fclose(file));

    printf("@begin %s\n", path);
    setitimer(ITIMER_PROF, &(struct itimerval){.it_value.tv_sec = limit}, NULL);
    clock_t start = clock();
    VkPipelineExecutableInfoKHR which = {VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_INFO_KHR,
                                         .pipeline = create_pipeline(&wanted, code)};
    printf("@Seconds=%.2f\n", (double)(clock() - start) / CLOCKS_PER_SEC);
    setitimer(ITIMER_PROF, &(struct itimerval){0}, NULL);
    print_statistics(&which);
    print_listings(&which);
    puts("@end");
    vkDestroyPipeline(device, which.pipeline, NULL);
    free(code);
}

int main(int argc, char **argv)
{
    REQUIRE(argc >= 3);
    setvbuf(stdout, NULL, _IOLBF, 0); // The drivers write to the same pipe, on standard error.
    find_gpu();
    if (strcmp(argv[1], "describe") == 0) {
        describe(argv[2]);
        return 0;
    }
    open_device();
    for (int i = 2; i < argc; i++)
        compile(argv[i], (int)strtol(argv[1], NULL, 10));
    return 0;
}
