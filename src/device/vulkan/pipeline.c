// Creating the compute pipelines of kernels.
#include <string.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "device/spirv/spirv.h"
#include "device/vulkan/vulkan.h"

// A SPIR-V capability needs a flag among the features, or a subgroup operation, or nothing.
typedef struct capability {
    uint32_t number;
    const char *name;
    uint32_t flag; // The flag's offset in the struct of features.
    VkSubgroupFeatureFlags operation;
} capability;

#define FLAG(field) .flag = offsetof(rp_vulkan_features, field)

static const capability capabilities[] = {
    {0, "Matrix"},
    {1, "Shader"},
    {9, "Float16", FLAG(small_types.shaderFloat16)},
    {10, "Float64", FLAG(core.features.shaderFloat64)},
    {11, "Int64", FLAG(core.features.shaderInt64)},
    {12, "Int64Atomics", FLAG(atomic_int64.shaderBufferInt64Atomics)},
    {22, "Int16", FLAG(core.features.shaderInt16)},
    {39, "Int8", FLAG(small_types.shaderInt8)},
    {49, "StorageImageExtendedFormats"},
    {50, "ImageQuery"},
    {55, "StorageImageReadWithoutFormat", FLAG(core.features.shaderStorageImageReadWithoutFormat)},
    {56, "StorageImageWriteWithoutFormat",
     FLAG(core.features.shaderStorageImageWriteWithoutFormat)},
    {61, "GroupNonUniform", .operation = VK_SUBGROUP_FEATURE_BASIC_BIT},
    {62, "GroupNonUniformVote", .operation = VK_SUBGROUP_FEATURE_VOTE_BIT},
    {63, "GroupNonUniformArithmetic", .operation = VK_SUBGROUP_FEATURE_ARITHMETIC_BIT},
    {64, "GroupNonUniformBallot", .operation = VK_SUBGROUP_FEATURE_BALLOT_BIT},
    {65, "GroupNonUniformShuffle", .operation = VK_SUBGROUP_FEATURE_SHUFFLE_BIT},
    {66, "GroupNonUniformShuffleRelative", .operation = VK_SUBGROUP_FEATURE_SHUFFLE_RELATIVE_BIT},
    {67, "GroupNonUniformClustered", .operation = VK_SUBGROUP_FEATURE_CLUSTERED_BIT},
    {68, "GroupNonUniformQuad", .operation = VK_SUBGROUP_FEATURE_QUAD_BIT},
    {4433, "StorageBuffer16BitAccess", FLAG(storage16.storageBuffer16BitAccess)},
    {4434, "UniformAndStorageBuffer16BitAccess",
     FLAG(storage16.uniformAndStorageBuffer16BitAccess)},
    {4435, "StoragePushConstant16", FLAG(storage16.storagePushConstant16)},
    {4441, "VariablePointersStorageBuffer", FLAG(pointers.variablePointersStorageBuffer)},
    {4442, "VariablePointers", FLAG(pointers.variablePointers)},
    {4448, "StorageBuffer8BitAccess", FLAG(storage8.storageBuffer8BitAccess)},
    {4449, "UniformAndStorageBuffer8BitAccess", FLAG(storage8.uniformAndStorageBuffer8BitAccess)},
    {4450, "StoragePushConstant8", FLAG(storage8.storagePushConstant8)},
    {5345, "VulkanMemoryModel", FLAG(memory_model.vulkanMemoryModel)},
    {5346, "VulkanMemoryModelDeviceScope", FLAG(memory_model.vulkanMemoryModelDeviceScope)},
    {6016, "DotProductInputAll", FLAG(dot_product.shaderIntegerDotProduct)},
    {6017, "DotProductInput4x8Bit", FLAG(dot_product.shaderIntegerDotProduct)},
    {6018, "DotProductInput4x8BitPacked", FLAG(dot_product.shaderIntegerDotProduct)},
    {6019, "DotProduct", FLAG(dot_product.shaderIntegerDotProduct)},
    {6022, "CooperativeMatrixKHR", FLAG(matrix.cooperativeMatrix)},
    {6033, "AtomicFloat32AddEXT", FLAG(atomic_float.shaderBufferFloat32AtomicAdd)},
    {6034, "AtomicFloat64AddEXT", FLAG(atomic_float.shaderBufferFloat64AtomicAdd)},
};

static rp_status check_capability(const rp_vulkan_device *device, uint32_t number)
{
    const rp_vulkan_features *features = &device->features;
    for (size_t i = 0; i < RP_COUNT_OF(capabilities); i++) {
        const capability *entry = &capabilities[i];
        if (entry->number != number)
            continue;
        bool has_flag = !entry->flag || *(const VkBool32 *)((const char *)features + entry->flag);
        if (has_flag && !(entry->operation & ~features->subgroup_operations))
            return RP_OK;
        return rp_fail(RP_ERROR_UNSUPPORTED, "it needs %s, which the device lacks", entry->name);
    }
    if (device->has_foreign_features)
        return RP_OK;
    return rp_fail(RP_ERROR_UNSUPPORTED,
                   "it needs SPIR-V capability %u, which Redpoll does not enable: open the device "
                   "with its extension, or adopt one that has it",
                   number);
}

static rp_status check_module(const rp_vulkan_device *device, const rp_kernel_info *info,
                              const rp_spirv *spirv, uint32_t subgroup_size)
{
    static const uint32_t newest_spirv[] = {0, 3, 5, 6}; // By Vulkan's minor version.
    uint32_t minor = device->base.info.api_minor;
    if (spirv->minor > newest_spirv[minor])
        return rp_fail(RP_ERROR_UNSUPPORTED,
                       "it is SPIR-V 1.%u, but the device takes 1.%u: compile it for vulkan1.%u",
                       spirv->minor, newest_spirv[minor], minor);
    for (uint32_t i = 0; i < spirv->capability_count; i++)
        RP_TRY(check_capability(device, spirv->capabilities[i]));

    uint32_t images = 0;
    for (uint32_t i = 0; i < info->binding_count; i++)
        images += (info->access[i] & RP_ACCESS_IMAGE) != 0;
    if (images > device->limits.maxPerStageDescriptorStorageImages)
        return rp_fail(RP_ERROR_LIMIT, "it has %u images, but the device allows %u", images,
                       device->limits.maxPerStageDescriptorStorageImages);
    if (subgroup_size && info->group_size[0] % subgroup_size)
        return rp_fail(RP_ERROR_ARGUMENT, "a workgroup %u wide is not whole subgroups of %u",
                       info->group_size[0], subgroup_size);
    RP_TRY(rp_kernel_check_limits(&device->base, info));

    const uint32_t *size = info->group_size;
    uint32_t subgroups = subgroup_size ? size[0] * size[1] * size[2] / subgroup_size : 0;
    if (subgroups > device->features.most_subgroups)
        return rp_fail(RP_ERROR_LIMIT, "it has %u subgroups, but the device allows %u", subgroups,
                       device->features.most_subgroups);
    return RP_OK;
}

static rp_status create_layouts(const rp_vulkan_device *device, rp_vulkan_kernel *kernel)
{
    const rp_kernel_info *info = &kernel->base.info;
    VkDescriptorSetLayoutBinding bindings[RP_MAX_BINDINGS];
    VkDescriptorSetLayoutCreateInfo set = {
        .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO, .pBindings = bindings};
    for (uint32_t i = 0; i < info->binding_count; i++) {
        if (info->access[i])
            bindings[set.bindingCount++] = (VkDescriptorSetLayoutBinding){
                i, rp_vulkan_descriptor_type(info->access[i]), 1, VK_SHADER_STAGE_COMPUTE_BIT};
    }
    RP_TRY(VK_CREATE(device->vk, vkCreateDescriptorSetLayout, device->handle, &set,
                     &kernel->set_layout));

    VkPushConstantRange parameters = {VK_SHADER_STAGE_COMPUTE_BIT, 0,
                                      RP_ROUND_UP(info->parameter_bytes, RP_WORD_BYTES)};
    VkPipelineLayoutCreateInfo layout = {.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                         .setLayoutCount = 1,
                                         .pSetLayouts = &kernel->set_layout,
                                         .pushConstantRangeCount = parameters.size > 0,
                                         .pPushConstantRanges = &parameters};
    return VK_CREATE(device->vk, vkCreatePipelineLayout, device->handle, &layout, &kernel->layout);
}

// All that a compilation needs only while it runs. It is too large for a small thread's stack.
typedef struct workspace {
    rp_spirv spirv;
    VkSpecializationMapEntry entries[RP_SPIRV_MAX_CONSTANTS];
    uint32_t values[RP_SPIRV_MAX_CONSTANTS];
    VkShaderModule module;
    VkPipelineCache cache;
    uint32_t *specialised; // The module, as the driver gets it.
    uint32_t words[];      // The module, with its fma protected.
} workspace;

static rp_status create_pipeline(const rp_vulkan_device *device, rp_vulkan_kernel *kernel,
                                 uint32_t subgroup_size, workspace *work)
{
    uint32_t count = work->spirv.constant_count;
    for (uint32_t i = 0; i < count; i++) {
        rp_spirv_constant constant = work->spirv.constants[i];
        work->entries[i] =
            (VkSpecializationMapEntry){constant.id, i * sizeof(uint32_t), constant.size};
        work->values[i] = constant.value;
    }
    VkSpecializationInfo constants = {count, work->entries, count * sizeof(uint32_t), work->values};
    VkPipelineShaderStageRequiredSubgroupSizeCreateInfo subgroup = {
        .sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO,
        .requiredSubgroupSize = subgroup_size};
    bool full = subgroup_size && device->features.subgroup_size.computeFullSubgroups;

    VkComputePipelineCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
        .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                  .pNext = subgroup_size ? &subgroup : NULL,
                  .flags = full ? VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT : 0,
                  .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                  .module = work->module,
                  .pName = work->spirv.entry,
                  .pSpecializationInfo = count ? &constants : NULL},
        .layout = kernel->layout,
    };
    return VK_CALL(device->vk, vkCreateComputePipelines, device->handle, work->cache, 1, &info,
                   NULL, &kernel->pipeline);
}

// The validation layer's messages then say which kernel they concern.
static rp_status name_pipeline(const rp_vulkan_device *device, const rp_vulkan_kernel *kernel)
{
    VkDebugUtilsObjectNameInfoEXT info = {.sType =
                                              VK_STRUCTURE_TYPE_DEBUG_UTILS_OBJECT_NAME_INFO_EXT,
                                          .objectType = VK_OBJECT_TYPE_PIPELINE,
                                          .objectHandle = (uint64_t)kernel->pipeline,
                                          .pObjectName = kernel->base.name};
    return VK_CALL(device->vk, vkSetDebugUtilsObjectNameEXT, device->handle, &info);
}

static VkPipelineCache create_cache(const rp_vulkan_device *device, const void *data, size_t size)
{
    VkPipelineCacheCreateInfo info = {.sType = VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO,
                                      .initialDataSize = size,
                                      .pInitialData = data};
    VkPipelineCache cache;
    VkResult result = device->vk->vkCreatePipelineCache(device->handle, &info, NULL, &cache);
    return result == VK_SUCCESS ? cache : VK_NULL_HANDLE;
}

// Each kernel has a pipeline cache of its own. If none can be made, the kernel is compiled without.
static VkPipelineCache open_cache(const rp_vulkan_device *device, rp_compilation *compilation)
{
    VkPhysicalDeviceProperties properties;
    device->vk->vkGetPhysicalDeviceProperties(device->physical, &properties);
    VkPipelineCacheHeaderVersionOne header = {0};
    if (compilation->cached_size >= sizeof header)
        memcpy(&header, compilation->cached, sizeof header);
    bool fits = header.headerSize && header.vendorID == properties.vendorID &&
                memcmp(header.pipelineCacheUUID, properties.pipelineCacheUUID, VK_UUID_SIZE) == 0;

    // If the driver turns the old contents down, an empty cache lets new ones replace them.
    VkPipelineCache cache =
        fits ? create_cache(device, compilation->cached, compilation->cached_size) : VK_NULL_HANDLE;
    compilation->used_cached = cache != VK_NULL_HANDLE;
    return cache ? cache : create_cache(device, NULL, 0);
}

static void export_cache(const rp_vulkan_device *device, VkPipelineCache cache,
                         rp_compilation *compilation)
{
    size_t size;
    if (device->vk->vkGetPipelineCacheData(device->handle, cache, &size, NULL) != VK_SUCCESS)
        return;
    void *data = rp_alloc(size, 1);
    if (data &&
        device->vk->vkGetPipelineCacheData(device->handle, cache, &size, data) == VK_SUCCESS) {
        compilation->result = data;
        compilation->result_size = size;
    } else {
        rp_free(data);
    }
}

static rp_status compile(const rp_vulkan_device *device, rp_vulkan_kernel *kernel,
                         rp_compilation *compilation, workspace *work)
{
    uint32_t subgroup_size = compilation->options.subgroup_size;
    RP_TRY(rp_spirv_read(compilation, &kernel->base, &work->spirv));
    RP_TRY(check_module(device, &kernel->base.info, &work->spirv, subgroup_size));
    RP_TRY(create_layouts(device, kernel));

    rp_kernel_code code = *compilation->code;
    code.spirv = memcpy(work->words, code.spirv, code.spirv_size);
    RP_TRY(rp_spirv_protect_fma(work->words, &code.spirv_size));
    VkShaderModuleCreateInfo info = {.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO};
    work->spirv.keeps_loops = device->base.quirks & RP_QUIRK_NO_UNROLLING;
    RP_TRY(rp_spirv_specialise(&code, &work->spirv, &work->specialised, &info.codeSize));
    info.pCode = work->specialised;
    RP_TRY(VK_CREATE(device->vk, vkCreateShaderModule, device->handle, &info, &work->module));
    if (compilation->wants_result)
        work->cache = open_cache(device, compilation);
    RP_TRY(create_pipeline(device, kernel, subgroup_size, work));
    if (work->cache && !compilation->used_cached)
        export_cache(device, work->cache, compilation);
    return device->platform->layer_version ? name_pipeline(device, kernel) : RP_OK;
}

rp_status rp_vulkan_create_kernel(rp_kernel *base, rp_compilation *compilation)
{
    const rp_vulkan_device *device = (const rp_vulkan_device *)base->device;
    workspace *work = rp_alloc(1, sizeof *work + 2 * compilation->code->spirv_size);
    if (!work)
        return RP_ERROR_MEMORY;
    rp_status status = compile(device, (rp_vulkan_kernel *)base, compilation, work);
    device->vk->vkDestroyPipelineCache(device->handle, work->cache, NULL);
    device->vk->vkDestroyShaderModule(device->handle, work->module, NULL);
    rp_free(work->specialised);
    rp_free(work);
    return status;
}

void rp_vulkan_destroy_kernel(rp_kernel *base)
{
    const rp_vulkan_kernel *kernel = (const rp_vulkan_kernel *)base;
    const rp_vulkan_device *device = (const rp_vulkan_device *)base->device;
    device->vk->vkDestroyPipeline(device->handle, kernel->pipeline, NULL);
    device->vk->vkDestroyPipelineLayout(device->handle, kernel->layout, NULL);
    device->vk->vkDestroyDescriptorSetLayout(device->handle, kernel->set_layout, NULL);
}
