// Asks a physical device what it can do.
#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "device/quirks/quirks.h"
#include "device/vulkan/vulkan.h"

enum {
    NEVER_CORE = 99,
    MOST_REPORTED_SHAPES = 128,
};

#define AT(field) offsetof(rp_vulkan_features, field)

// A struct of features comes with Vulkan 1.`core_minor`, or before that with an extension.
static const struct feature_struct {
    size_t offset;
    VkStructureType type;
    uint32_t core_minor;
    const char *extension;
} feature_structs[] = {
    {AT(storage16), VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_16BIT_STORAGE_FEATURES, 1, NULL},
    {AT(pointers), VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VARIABLE_POINTERS_FEATURES, 1, NULL},
    {AT(storage8), VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_8BIT_STORAGE_FEATURES, 2,
     "VK_KHR_8bit_storage"},
    {AT(small_types), VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_FLOAT16_INT8_FEATURES, 2,
     "VK_KHR_shader_float16_int8"},
    {AT(atomic_int64), VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_ATOMIC_INT64_FEATURES, 2,
     "VK_KHR_shader_atomic_int64"},
    {AT(subgroup_types), VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_SUBGROUP_EXTENDED_TYPES_FEATURES,
     2, "VK_KHR_shader_subgroup_extended_types"},
    {AT(scalar_layout), VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SCALAR_BLOCK_LAYOUT_FEATURES, 2,
     "VK_EXT_scalar_block_layout"},
    {AT(memory_model), VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_MEMORY_MODEL_FEATURES, 2,
     "VK_KHR_vulkan_memory_model"},
    {AT(subgroup_size), VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES, 3,
     "VK_EXT_subgroup_size_control"},
    {AT(dot_product), VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_FEATURES, 3,
     "VK_KHR_shader_integer_dot_product"},
    {AT(maintenance4), VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_4_FEATURES, 3,
     "VK_KHR_maintenance4"},
    {AT(atomic_float), VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_ATOMIC_FLOAT_FEATURES_EXT,
     NEVER_CORE, "VK_EXT_shader_atomic_float"},
    {AT(matrix), VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR, NEVER_CORE,
     "VK_KHR_cooperative_matrix"},
};

static const struct {
    rp_feature feature;
    size_t offset;
} feature_flags[] = {
    {RP_FEATURE_FLOAT16, AT(small_types.shaderFloat16)},
    {RP_FEATURE_FLOAT64, AT(core.features.shaderFloat64)},
    {RP_FEATURE_INT8, AT(small_types.shaderInt8)},
    {RP_FEATURE_INT16, AT(core.features.shaderInt16)},
    {RP_FEATURE_INT64, AT(core.features.shaderInt64)},
    {RP_FEATURE_STORAGE_8BIT, AT(storage8.storageBuffer8BitAccess)},
    {RP_FEATURE_STORAGE_16BIT, AT(storage16.storageBuffer16BitAccess)},
    {RP_FEATURE_SUBGROUP_SIZE_CONTROL, AT(subgroup_size.subgroupSizeControl)},
    {RP_FEATURE_COOPERATIVE_MATRIX, AT(matrix.cooperativeMatrix)},
    {RP_FEATURE_DOT_PRODUCT, AT(dot_product.shaderIntegerDotProduct)},
};

static const struct {
    rp_feature feature;
    VkSubgroupFeatureFlags operations;
} subgroup_flags[] = {
    {RP_FEATURE_SUBGROUP_BASIC, VK_SUBGROUP_FEATURE_BASIC_BIT},
    {RP_FEATURE_SUBGROUP_ARITHMETIC, VK_SUBGROUP_FEATURE_ARITHMETIC_BIT},
    {RP_FEATURE_SUBGROUP_SHUFFLE, VK_SUBGROUP_FEATURE_SHUFFLE_BIT},
};

// The state of querying one physical device.
typedef struct survey {
    const rp_vulkan_api *vk;
    VkPhysicalDevice physical;
    VkExtensionProperties *extensions;
    uint32_t extension_count;
    uint32_t minor;
    VkPhysicalDeviceProperties properties;
    rp_device_info *info;
    rp_vulkan_features *features;
} survey;

rp_status rp_vulkan_list_extensions(const rp_vulkan_api *vk, VkPhysicalDevice physical,
                                    VkExtensionProperties **out_extensions, uint32_t *out_count)
{
    *out_extensions = NULL;
    RP_TRY(VK_CALL(vk, vkEnumerateDeviceExtensionProperties, physical, NULL, out_count, NULL));
    *out_extensions = rp_alloc(*out_count, sizeof **out_extensions);
    if (!*out_extensions)
        return RP_ERROR_MEMORY;
    return VK_CALL(vk, vkEnumerateDeviceExtensionProperties, physical, NULL, out_count,
                   *out_extensions);
}

static bool has_extension(const survey *s, const char *name)
{
    for (uint32_t i = 0; name && i < s->extension_count; i++) {
        if (strcmp(s->extensions[i].extensionName, name) == 0)
            return true;
    }
    return false;
}

rp_status rp_vulkan_require_extensions(const rp_vulkan_api *vk, VkPhysicalDevice physical,
                                       const char *const *names, size_t count)
{
    survey s = {.vk = vk, .physical = physical};
    rp_status status = rp_vulkan_list_extensions(vk, physical, &s.extensions, &s.extension_count);
    for (size_t i = 0; status == RP_OK && i < count; i++) {
        if (!has_extension(&s, names[i]))
            status = rp_fail(RP_ERROR_UNSUPPORTED, "the device lacks the extension %s",
                             names[i] ? names[i] : "NULL");
    }
    rp_free(s.extensions);
    return status;
}

static void chain(void *head, void *link, VkStructureType type)
{
    VkBaseOutStructure next;
    memcpy(&next, head, sizeof next);
    VkBaseOutStructure first = {next.sType, link};
    next.sType = type;
    memcpy(link, &next, sizeof next);
    memcpy(head, &first, sizeof first);
}

static void read_features(survey *s, uint32_t allowed)
{
    rp_vulkan_features *features = s->features;
    features->core.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2;
    for (size_t i = 0; s->minor && i < RP_COUNT_OF(feature_structs); i++) {
        const struct feature_struct *entry = &feature_structs[i];
        if (entry->offset == AT(matrix) && !(allowed & RP_FEATURE_COOPERATIVE_MATRIX))
            continue;
        if (s->minor < entry->core_minor && !has_extension(s, entry->extension))
            continue;
        if (s->minor < entry->core_minor)
            features->extensions[features->extension_count++] = entry->extension;
        chain(&features->core, (char *)features + entry->offset, entry->type);
    }
    if (s->minor)
        s->vk->vkGetPhysicalDeviceFeatures2(s->physical, &features->core);
    else
        s->vk->vkGetPhysicalDeviceFeatures(s->physical, &features->core.features);

    // Only these core features are enabled. Robust buffer access, for one, would slow every kernel.
    VkPhysicalDeviceFeatures has = features->core.features;
    features->core.features = (VkPhysicalDeviceFeatures){
        .shaderFloat64 = has.shaderFloat64,
        .shaderInt64 = has.shaderInt64,
        .shaderInt16 = has.shaderInt16,
        .shaderStorageImageExtendedFormats = has.shaderStorageImageExtendedFormats,
        .shaderStorageImageReadWithoutFormat = has.shaderStorageImageReadWithoutFormat,
        .shaderStorageImageWriteWithoutFormat = has.shaderStorageImageWriteWithoutFormat,
    };
    features->matrix.cooperativeMatrixRobustBufferAccess = VK_FALSE;

    const char *printing = "VK_KHR_shader_non_semantic_info"; // For debugPrintfEXT().
    if (s->minor < 3 && has_extension(s, printing))
        features->extensions[features->extension_count++] = printing;

    // These are for import.c, and build on Vulkan 1.1.
    static const char *const importing[] = {
        "VK_KHR_external_memory_fd", "VK_EXT_external_memory_dma_buf",
        "VK_EXT_external_memory_host", "VK_EXT_queue_family_foreign"};
    for (size_t i = 0; s->minor && i < RP_COUNT_OF(importing); i++) {
        if (has_extension(s, importing[i]))
            features->extensions[features->extension_count++] = importing[i];
    }
}

static void read_limits(const VkPhysicalDeviceLimits *limits, rp_device_limits *out)
{
    *out = (rp_device_limits){
        .group_invocations = limits->maxComputeWorkGroupInvocations,
        .shared_bytes = limits->maxComputeSharedMemorySize,
        .parameter_bytes = RP_MIN(limits->maxPushConstantsSize, RP_MAX_PARAMETER_BYTES),
        .bindings = RP_MIN(limits->maxPerStageDescriptorStorageBuffers, RP_MAX_BINDINGS),
        .binding_alignment = RP_MAX(limits->minStorageBufferOffsetAlignment, RP_WORD_BYTES),
        .image_size = limits->maxImageDimension2D,
        .binding_bytes = limits->maxStorageBufferRange,
    };
    memcpy(out->group_size, limits->maxComputeWorkGroupSize, sizeof out->group_size);
    memcpy(out->group_count, limits->maxComputeWorkGroupCount, sizeof out->group_count);
}

static rp_device_kind read_kind(VkPhysicalDeviceType type)
{
    switch (type) {
    case VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU: return RP_DEVICE_DISCRETE;
    case VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU: return RP_DEVICE_INTEGRATED;
    case VK_PHYSICAL_DEVICE_TYPE_CPU: return RP_DEVICE_SOFTWARE;
    default: return RP_DEVICE_OTHER;
    }
}

static void read_identity(const survey *s)
{
    const VkPhysicalDeviceProperties *properties = &s->properties;
    rp_device_info *info = s->info;
    info->api = RP_API_VULKAN;
    info->api_major = 1;
    info->api_minor = VK_API_VERSION_MINOR(properties->apiVersion);
    info->api_patch = VK_API_VERSION_PATCH(properties->apiVersion);
    info->kind = read_kind(properties->deviceType);
    info->vendor_id = properties->vendorID;
    info->device_id = properties->deviceID;
    snprintf(info->name, sizeof info->name, "%s", properties->deviceName);
    uint32_t version = properties->driverVersion;
    snprintf(info->driver, sizeof info->driver, "version %u.%u.%u", version >> 22,
             VK_API_VERSION_MINOR(version), VK_API_VERSION_PATCH(version));
}

static void read_memory(const survey *s)
{
    rp_device_info *info = s->info;
    VkPhysicalDeviceMemoryProperties memory;
    s->vk->vkGetPhysicalDeviceMemoryProperties(s->physical, &memory);
    for (uint32_t i = 0; i < memory.memoryHeapCount; i++) {
        if (memory.memoryHeaps[i].flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT)
            info->memory_bytes = RP_MAX(info->memory_bytes, memory.memoryHeaps[i].size);
    }
    info->limits.tensor_bytes = info->memory_bytes;
    if (info->kind == RP_DEVICE_INTEGRATED || info->kind == RP_DEVICE_SOFTWARE)
        info->features |= RP_FEATURE_UNIFIED_MEMORY;
}

// Reads the properties that Vulkan 1.1 and its extensions add.
static void read_later_properties(const survey *s)
{
    VkPhysicalDeviceProperties2 all = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2};
    VkPhysicalDeviceSubgroupProperties subgroup = {0};
    VkPhysicalDeviceMaintenance3Properties allocation = {0};
    VkPhysicalDeviceDriverProperties driver = {0};
    VkPhysicalDeviceSubgroupSizeControlProperties sizes = {0};
    VkPhysicalDeviceShaderIntegerDotProductProperties dot = {0};
    VkPhysicalDeviceShaderSMBuiltinsPropertiesNV nvidia = {0};
    VkPhysicalDeviceShaderCoreProperties2AMD amd = {0};
    chain(&all, &subgroup, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_PROPERTIES);
    chain(&all, &allocation, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_3_PROPERTIES);
    if (s->minor >= 2 || has_extension(s, "VK_KHR_driver_properties"))
        chain(&all, &driver, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_DRIVER_PROPERTIES);
    if (s->features->subgroup_size.sType)
        chain(&all, &sizes, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_PROPERTIES);
    if (s->features->dot_product.sType)
        chain(&all, &dot, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_PROPERTIES);
    if (has_extension(s, "VK_NV_shader_sm_builtins"))
        chain(&all, &nvidia, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_SM_BUILTINS_PROPERTIES_NV);
    if (has_extension(s, "VK_AMD_shader_core_properties2"))
        chain(&all, &amd, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_CORE_PROPERTIES_2_AMD);
    s->vk->vkGetPhysicalDeviceProperties2(s->physical, &all);

    rp_device_info *info = s->info;
    if (driver.driverName[0])
        snprintf(info->driver, sizeof info->driver, "%.120s %.120s", driver.driverName,
                 driver.driverInfo);
    info->limits.tensor_bytes = RP_MIN(info->memory_bytes, allocation.maxMemoryAllocationSize);
    info->compute_units = nvidia.shaderSMCount + amd.activeComputeUnitCount;
    info->subgroup_size = subgroup.subgroupSize;
    info->min_subgroup_size = sizes.sType ? sizes.minSubgroupSize : subgroup.subgroupSize;
    info->max_subgroup_size = sizes.sType ? sizes.maxSubgroupSize : subgroup.subgroupSize;
    s->features->most_subgroups = sizes.maxComputeWorkgroupSubgroups;
    if (subgroup.supportedStages & VK_SHADER_STAGE_COMPUTE_BIT)
        s->features->subgroup_operations = subgroup.supportedOperations;
    if (!(sizes.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT))
        s->features->subgroup_size.subgroupSizeControl = VK_FALSE;
    if (!dot.integerDotProduct4x8BitPackedMixedSignednessAccelerated)
        s->features->quirks |= RP_QUIRK_SLOW_MIXED_DOT;
    if (!dot.integerDotProduct4x8BitPackedUnsignedAccelerated)
        s->features->quirks |= RP_QUIRK_SLOW_DOT;
    if (info->min_subgroup_size < 16)
        s->features->quirks |= RP_QUIRK_NARROW_SUBGROUPS;
}

static rp_dtype matrix_dtype(uint32_t component_type)
{
    static const rp_dtype dtypes[] = {RP_FLOAT16, RP_FLOAT32, RP_FLOAT64, RP_INT8,
                                      RP_INT16,   RP_INT32,   RP_INT64,   RP_UINT8,
                                      RP_UINT16,  RP_UINT32,  RP_UINT64};
    return component_type < RP_COUNT_OF(dtypes) ? dtypes[component_type] : RP_DTYPE_UNKNOWN;
}

static rp_status read_matrix_shapes(const survey *s)
{
    rp_device_info *info = s->info;
    if (!(info->features & RP_FEATURE_COOPERATIVE_MATRIX) ||
        !s->vk->vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR)
        return RP_OK;

    VkCooperativeMatrixPropertiesKHR shapes[MOST_REPORTED_SHAPES] = {0};
    uint32_t count = RP_COUNT_OF(shapes);
    for (uint32_t i = 0; i < count; i++)
        shapes[i].sType = VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR;
    RP_TRY(VK_CALL(s->vk, vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR, s->physical, &count,
                   shapes));
    for (uint32_t i = 0; i < count && info->matrix_shape_count < RP_MAX_MATRIX_SHAPES; i++) {
        const VkCooperativeMatrixPropertiesKHR *p = &shapes[i];
        rp_matrix_shape shape = {p->MSize, p->NSize, p->KSize, matrix_dtype(p->AType),
                                 matrix_dtype(p->CType)};
        if (shape.operand && shape.sum && p->AType == p->BType && p->CType == p->ResultType &&
            !p->saturatingAccumulation && p->scope == VK_SCOPE_SUBGROUP_KHR)
            info->matrix_shapes[info->matrix_shape_count++] = shape;
    }
    return RP_OK;
}

uint32_t rp_vulkan_get_families(const rp_vulkan_api *vk, VkPhysicalDevice physical,
                                VkQueueFamilyProperties families[RP_VULKAN_MAX_FAMILIES])
{
    uint32_t count;
    vk->vkGetPhysicalDeviceQueueFamilyProperties(physical, &count, NULL);
    count = RP_MIN(count, RP_VULKAN_MAX_FAMILIES);
    vk->vkGetPhysicalDeviceQueueFamilyProperties(physical, &count, families);
    for (uint32_t i = 0; i < count; i++) {
        if (!(families[i].queueFlags & VK_QUEUE_COMPUTE_BIT))
            families[i].queueCount = 0;
    }
    return count;
}

static void read_queues(const survey *s)
{
    VkQueueFamilyProperties families[RP_VULKAN_MAX_FAMILIES];
    uint32_t count = rp_vulkan_get_families(s->vk, s->physical, families);
    for (uint32_t i = 0; i < count; i++) {
        s->info->queue_count =
            RP_CLAMP(families[i].queueCount, s->info->queue_count, RP_MAX_QUEUES);
        if (families[i].queueCount && families[i].timestampValidBits)
            s->info->features |= RP_FEATURE_TIMESTAMPS;
    }
}

// A feature that is not allowed is not enabled either, so that the validation layer objects to its
// use.
static void settle_features(const survey *s, uint32_t allowed)
{
    rp_vulkan_features *features = s->features;
    for (size_t i = 0; i < RP_COUNT_OF(feature_flags); i++) {
        VkBool32 *flag = (VkBool32 *)((char *)features + feature_flags[i].offset);
        *flag = *flag && (allowed & feature_flags[i].feature);
        s->info->features |= *flag ? feature_flags[i].feature : 0;
    }
    for (size_t i = 0; i < RP_COUNT_OF(subgroup_flags); i++) {
        if (!(allowed & subgroup_flags[i].feature))
            features->subgroup_operations &= ~subgroup_flags[i].operations;
        if (features->subgroup_operations & subgroup_flags[i].operations)
            s->info->features |= subgroup_flags[i].feature;
    }
    features->storage8.uniformAndStorageBuffer8BitAccess &=
        features->storage8.storageBuffer8BitAccess;
    features->storage16.uniformAndStorageBuffer16BitAccess &=
        features->storage16.storageBuffer16BitAccess;
}

static rp_status read_all(survey *s, const rp_profile *profile, uint32_t allowed)
{
    read_identity(s);
    read_limits(&s->properties.limits, &s->info->limits);
    read_memory(s);
    read_queues(s);
    read_features(s, allowed);
    if (s->minor)
        read_later_properties(s);
    settle_features(s, allowed);
    RP_TRY(rp_device_info_settle(s->info, profile, &s->features->quirks));
    settle_features(s, s->info->features);
    s->info->api_minor = s->minor; // Quirks go by the driver's version, users by the usable one.
    return read_matrix_shapes(s);
}

rp_status rp_vulkan_describe(const rp_vulkan_platform *platform, VkPhysicalDevice physical,
                             uint32_t allowed, rp_device_info *info, rp_vulkan_features *features)
{
    *info = (rp_device_info){.features = RP_FEATURE_IMAGES};
    *features = (rp_vulkan_features){0};
    survey s = {.vk = &platform->vk, .physical = physical, .info = info, .features = features};
    s.vk->vkGetPhysicalDeviceProperties(physical, &s.properties);
    s.minor = RP_MIN(VK_API_VERSION_MINOR(s.properties.apiVersion),
                     VK_API_VERSION_MINOR(platform->version));

    if (platform->profile)
        allowed &= platform->profile->board.features;
    // A validation layer from before the extension would reject each use of it.
    if (platform->layer_version && platform->layer_version < VK_MAKE_API_VERSION(0, 1, 3, 255))
        allowed &= ~RP_FEATURE_COOPERATIVE_MATRIX;

    rp_status status = rp_vulkan_list_extensions(s.vk, physical, &s.extensions, &s.extension_count);
    if (status == RP_OK)
        status = read_all(&s, platform->profile, allowed);
    rp_free(s.extensions);
    return status;
}
