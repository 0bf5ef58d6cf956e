// A Vulkan library that poses as a board's GPU, so that Redpoll's ordinary build makes the board's
// choices at full speed. It runs nothing, and writes down each pipeline for compiler.c.
//
// RIG_GPU names a file with a gpu_description. Pipelines go to the folder RIG_PIPELINES, each under
// a number and the name that Redpoll gives it for the validation layer.
#include <stdatomic.h>

#include "rig.h"

// Most functions here have more parameters than they read.
#pragma GCC diagnostic ignored "-Wunused-parameter"

static gpu_description gpu;

static void *copy_of(const void *data, size_t size)
{
    void *copy = malloc(size);
    REQUIRE(copy);
    return memcpy(copy, data, size);
}

static VkResult list(const void *items, size_t size, uint32_t length, uint32_t *count, void *out)
{
    *count = out && *count < length ? *count : length;
    if (out)
        memcpy(out, items, *count * size);
    return VK_SUCCESS;
}

static VkResult succeed(void)
{
    return VK_SUCCESS;
}

// The GPU

static VkResult create_instance(const void *info, const void *allocator, void **out)
{
    FILE *file = fopen(getenv("RIG_GPU"), "rb");
    REQUIRE(file && fread(&gpu, sizeof gpu, 1, file) == 1);
    fclose(file);
    *out = &gpu;
    return VK_SUCCESS;
}

static VkResult get_version(uint32_t *out)
{
    *out = VK_API_VERSION_1_3;
    return VK_SUCCESS;
}

static VkResult list_layers(uint32_t *count, void *out)
{
    static const VkLayerProperties layer = {"VK_LAYER_KHRONOS_validation", VK_API_VERSION_1_3, 1,
                                            ""};
    return list(&layer, sizeof layer, 1, count, out);
}

static VkResult list_gpus(VkInstance instance, uint32_t *count, void *out)
{
    return list(&instance, sizeof(VkInstance), 1, count, out);
}

static VkResult list_extensions(void *physical, const char *layer, uint32_t *count, void *out)
{
    return list(gpu.extensions, sizeof *gpu.extensions, gpu.extension_count, count, out);
}

static void list_families(void *physical, uint32_t *count, void *out)
{
    list(&gpu.first_family, sizeof gpu.first_family, 1, count, out);
}

static void answer_chain(void *physical, VkBaseOutStructure *question)
{
    for (; question; question = question->pNext) {
        size_t index = answer_index(question->sType);
        memcpy(question + 1, &gpu.answers[index].head + 1,
               answer_types[index].size - sizeof *question);
    }
}

static void get_features(void *physical, VkPhysicalDeviceFeatures *out)
{
    *out =
        gpu.answers[answer_index(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2)].features.features;
}

static void get_properties(void *physical, VkPhysicalDeviceProperties *out)
{
    size_t index = answer_index(VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2);
    *out = gpu.answers[index].properties.properties;
}

// Memory. Its pages cost nothing until they are touched, and a process's end frees all objects.

static void get_memory(void *physical, VkPhysicalDeviceMemoryProperties *out)
{
    *out = gpu.memory;
}

static VkResult allocate_memory(VkDevice device, const VkMemoryAllocateInfo *info,
                                const void *allocator, void **out)
{
    *out = calloc(1, info->allocationSize);
    return *out ? VK_SUCCESS : VK_ERROR_OUT_OF_DEVICE_MEMORY;
}

static VkResult map_memory(VkDevice device, char *memory, VkDeviceSize offset, VkDeviceSize size,
                           VkMemoryMapFlags flags, void **out)
{
    *out = memory + offset;
    return VK_SUCCESS;
}

static VkResult create_buffer(VkDevice device, const VkBufferCreateInfo *info,
                              const void *allocator, void **out)
{
    VkMemoryRequirements needs = {info->size, 256, (1U << gpu.memory.memoryTypeCount) - 1};
    *out = copy_of(&needs, sizeof needs);
    return VK_SUCCESS;
}

static void get_buffer_needs(VkDevice device, const VkMemoryRequirements *buffer,
                             VkMemoryRequirements *out)
{
    *out = *buffer;
}

// Pipelines. Layouts and pipelines are recipes, each fuller than the last.

static VkResult create_set_layout(VkDevice device, const VkDescriptorSetLayoutCreateInfo *info,
                                  const void *allocator, recipe **out)
{
    *out = calloc(1, sizeof **out);
    REQUIRE(*out && info->bindingCount <= COUNT_OF((*out)->bindings));
    (*out)->binding_count = info->bindingCount;
    memcpy((*out)->bindings, info->pBindings, info->bindingCount * sizeof *info->pBindings);
    return VK_SUCCESS;
}

static VkResult create_layout(VkDevice device, const VkPipelineLayoutCreateInfo *info,
                              const void *allocator, recipe **out)
{
    *out = (recipe *)info->pSetLayouts[0];
    (*out)->push_bytes = info->pushConstantRangeCount ? info->pPushConstantRanges->size : 0;
    return VK_SUCCESS;
}

static VkResult create_module(VkDevice device, const VkShaderModuleCreateInfo *info,
                              const void *allocator, VkShaderModuleCreateInfo **out)
{
    *out = copy_of(info, sizeof *info);
    (*out)->pCode = copy_of(info->pCode, info->codeSize);
    return VK_SUCCESS;
}

static VkResult create_pipeline(VkDevice device, VkPipelineCache cache, uint32_t count,
                                const VkComputePipelineCreateInfo *info, const void *allocator,
                                recipe **out)
{
    const VkShaderModuleCreateInfo *module = (const void *)info->stage.module;
    const VkSpecializationInfo *constants = info->stage.pSpecializationInfo;
    const VkPipelineShaderStageRequiredSubgroupSizeCreateInfo *subgroup = info->stage.pNext;
    recipe *made = *out = malloc(sizeof *made + module->codeSize);
    REQUIRE(made && count == 1);
    *made = *(const recipe *)info->layout;
    made->subgroup_size = subgroup ? subgroup->requiredSubgroupSize : 0;
    made->stage_flags = info->stage.flags;
    made->code_bytes = module->codeSize;
    snprintf(made->entry, sizeof made->entry, "%s", info->stage.pName);
    memcpy(made + 1, module->pCode, module->codeSize);
    if (!constants)
        return VK_SUCCESS;
    REQUIRE(constants->mapEntryCount <= COUNT_OF(made->constants));
    made->constant_count = constants->mapEntryCount;
    memcpy(made->constants, constants->pMapEntries, made->constant_count * sizeof *made->constants);
    memcpy(made->values, constants->pData, constants->dataSize);
    return VK_SUCCESS;
}

static VkResult name_pipeline(VkDevice device, const VkDebugUtilsObjectNameInfoEXT *info)
{
    static atomic_int number;
    const recipe *made;
    memcpy(&made, &info->objectHandle, sizeof info->objectHandle);
    char path[4096];
    snprintf(path, sizeof path, "%s/%05d %s", getenv("RIG_PIPELINES"), number++, info->pObjectName);
    FILE *file = fopen(path, "wb");
    REQUIRE(file && fwrite(made, sizeof *made + made->code_bytes, 1, file) == 1 && !fclose(file));
    return VK_SUCCESS;
}

// All other objects are empty.

static VkResult create_object(void *parent, const void *info, const void *allocator, void **out)
{
    *out = &gpu;
    return VK_SUCCESS;
}

static VkResult allocate_object(VkDevice device, const void *info, void **out)
{
    return create_object(device, info, NULL, out);
}

// The first row whose text begins a function's name serves for that function.
static const struct {
    const char *prefix;
    PFN_vkVoidFunction function;
} functions[] = {
#define ROW(prefix, function)                   \
    {                                           \
#prefix, (PFN_vkVoidFunction)(function) \
    }
    ROW(vkCreateInstance, create_instance),
    ROW(vkEnumerateInstanceVersion, get_version),
    ROW(vkEnumerateInstanceLayerProperties, list_layers),
    ROW(vkEnumeratePhysicalDevices, list_gpus),
    ROW(vkEnumerateDeviceExtensionProperties, list_extensions),
    ROW(vkGetPhysicalDeviceQueueFamilyProperties, list_families),
    ROW(vkGetPhysicalDeviceFeatures2, answer_chain),
    ROW(vkGetPhysicalDeviceProperties2, answer_chain),
    ROW(vkGetPhysicalDeviceFeatures, get_features),
    ROW(vkGetPhysicalDeviceProperties, get_properties),
    ROW(vkGetPhysicalDeviceMemoryProperties, get_memory),
    ROW(vkAllocateMemory, allocate_memory),
    ROW(vkMapMemory, map_memory),
    ROW(vkCreateBuffer, create_buffer),
    ROW(vkGetBufferMemoryRequirements, get_buffer_needs),
    ROW(vkCreateDescriptorSetLayout, create_set_layout),
    ROW(vkCreatePipelineLayout, create_layout),
    ROW(vkCreateShaderModule, create_module),
    ROW(vkCreateComputePipelines, create_pipeline),
    ROW(vkSetDebugUtilsObjectNameEXT, name_pipeline),
    ROW(vkCreate, create_object),
    ROW(vkAllocate, allocate_object),
    ROW(vk, succeed),
};

PFN_vkVoidFunction vkGetInstanceProcAddr(VkInstance instance, const char *pName)
{
    for (size_t i = 0; i < COUNT_OF(functions); i++) {
        if (strncmp(pName, functions[i].prefix, strlen(functions[i].prefix)) == 0)
            return functions[i].function;
    }
    return NULL;
}
