// The two files that pass between recorder.c, on this machine, and compiler.c, under qemu. Both
// machines are 64-bit and little-endian, so the structs are written as they are.
#ifndef RP_SCRIPTS_BOARDS_RIG_H
#define RP_SCRIPTS_BOARDS_RIG_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <vulkan/vulkan.h>

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

#define REQUIRE(condition)                                                      \
    do {                                                                        \
        if (!(condition)) {                                                     \
            fprintf(stderr, "%s:%d: not %s\n", __FILE__, __LINE__, #condition); \
            exit(2);                                                            \
        }                                                                       \
    } while (0)

// The structs that Redpoll may chain to its questions about a board's GPU.
// clang-format off
#define ANSWER(type, name) {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_##type, sizeof(VkPhysicalDevice##name)}
// clang-format on
static const struct answer_type {
    VkStructureType type;
    size_t size;
} answer_types[] = {
    ANSWER(FEATURES_2, Features2),
    ANSWER(16BIT_STORAGE_FEATURES, 16BitStorageFeatures),
    ANSWER(8BIT_STORAGE_FEATURES, 8BitStorageFeatures),
    ANSWER(MAINTENANCE_4_FEATURES, Maintenance4Features),
    ANSWER(SCALAR_BLOCK_LAYOUT_FEATURES, ScalarBlockLayoutFeatures),
    ANSWER(SHADER_ATOMIC_FLOAT_FEATURES_EXT, ShaderAtomicFloatFeaturesEXT),
    ANSWER(SHADER_ATOMIC_INT64_FEATURES, ShaderAtomicInt64Features),
    ANSWER(SHADER_FLOAT16_INT8_FEATURES, ShaderFloat16Int8Features),
    ANSWER(SHADER_INTEGER_DOT_PRODUCT_FEATURES, ShaderIntegerDotProductFeatures),
    ANSWER(SHADER_SUBGROUP_EXTENDED_TYPES_FEATURES, ShaderSubgroupExtendedTypesFeatures),
    ANSWER(SUBGROUP_SIZE_CONTROL_FEATURES, SubgroupSizeControlFeatures),
    ANSWER(VARIABLE_POINTERS_FEATURES, VariablePointersFeatures),
    ANSWER(VULKAN_MEMORY_MODEL_FEATURES, VulkanMemoryModelFeatures),

    ANSWER(PROPERTIES_2, Properties2),
    ANSWER(DRIVER_PROPERTIES, DriverProperties),
    ANSWER(FLOAT_CONTROLS_PROPERTIES, FloatControlsProperties),
    ANSWER(MAINTENANCE_3_PROPERTIES, Maintenance3Properties),
    ANSWER(SHADER_INTEGER_DOT_PRODUCT_PROPERTIES, ShaderIntegerDotProductProperties),
    ANSWER(SUBGROUP_PROPERTIES, SubgroupProperties),
    ANSWER(SUBGROUP_SIZE_CONTROL_PROPERTIES, SubgroupSizeControlProperties),
};

typedef union answer {
    VkBaseOutStructure head;
    VkPhysicalDeviceFeatures2 features;
    VkPhysicalDeviceProperties2 properties; // The largest.
} answer;

// What a board's driver says of its GPU.
typedef struct gpu_description {
    answer answers[COUNT_OF(answer_types)];
    VkPhysicalDeviceMemoryProperties memory;
    VkQueueFamilyProperties first_family;
    uint32_t extension_count;
    VkExtensionProperties extensions[256];
} gpu_description;

static inline size_t answer_index(VkStructureType type)
{
    size_t index = 0;
    while (index < COUNT_OF(answer_types) && answer_types[index].type != type)
        index++;
    REQUIRE(index < COUNT_OF(answer_types));
    return index;
}

// All that goes into a pipeline. Its SPIR-V follows.
typedef struct recipe {
    uint32_t binding_count, push_bytes, constant_count, subgroup_size;
    VkPipelineShaderStageCreateFlags stage_flags;
    uint32_t code_bytes;
    char entry[64];
    VkDescriptorSetLayoutBinding bindings[32];
    VkSpecializationMapEntry constants[256];
    uint32_t values[256];
} recipe;

#endif
