#include "model/foreign.h"

#include <stdbool.h>
#include <string.h>

#include "base/numbers.h"

#define EXPORT_FROM_PYTORCH ": export the model with torch.onnx.export()"

static const struct {
    size_t offset;
    const char *magic;
    const char *kind;
} signatures[] = {
    {0, "version https://git-lfs", "a Git LFS pointer: fetch the real file with 'git lfs pull'"},
    {0, "PK\x03\x04",
     "a ZIP archive, such as a PyTorch checkpoint or a Keras file: export the model to ONNX"},
    {0, "\x80\x02\x8a\x0a", "a PyTorch checkpoint" EXPORT_FROM_PYTORCH},
    {0, "\x80\x02", "a Python pickle, such as a PyTorch checkpoint" EXPORT_FROM_PYTORCH},
    {0, "\x80\x03", "a Python pickle, such as a PyTorch checkpoint" EXPORT_FROM_PYTORCH},
    {0, "\x80\x04\x95", "a Python pickle, such as a PyTorch checkpoint" EXPORT_FROM_PYTORCH},
    {0, "\x80\x05\x95", "a Python pickle, such as a PyTorch checkpoint" EXPORT_FROM_PYTORCH},
    {0, "\x89HDF\r\n", "an HDF5 file, such as Keras writes: convert the model to TFLite or ONNX"},
    {0, "GGUF", "a GGUF file, which has weights but no graph"},
    {4, "ORTM", "in ONNX Runtime's own .ort format: use the .onnx file that it was made from"},
    {0, "\x93NUMPY", "a NumPy array"},
    {0, "\x89PNG", "a PNG picture"},
    {0, "\xff\xd8\xff", "a JPEG picture"},
    {0, "\x1f\x8b", "a gzip archive: unpack it first"},
    {257, "ustar", "a tar archive: unpack it first"},
};

static bool has_at(const uint8_t *bytes, size_t size, size_t offset, const char *magic)
{
    size_t length = strlen(magic);
    return size >= offset + length && memcmp(bytes + offset, magic, length) == 0;
}

// A safetensors file starts with the length of a JSON header in eight bytes, and then the header.
static bool is_safetensors(const uint8_t *bytes, size_t size)
{
    return has_at(bytes, size, 8, "{\"") && !(bytes[4] | bytes[5] | bytes[6] | bytes[7]);
}

static const char *text_kind(const uint8_t *bytes, size_t size)
{
    uint8_t first = 0;
    for (size_t i = 0; i < RP_MIN(size, 512); i++) {
        bool is_space = bytes[i] && strchr(" \t\r\n", bytes[i]);
        if (bytes[i] < ' ' && !is_space)
            return NULL;
        if (!first && !is_space && bytes[i] < 0x80)
            first = bytes[i];
    }
    return first == '<' ? "an HTML or XML page: a download may have saved the page about the model"
                        : "plain text";
}

const char *rp_foreign_kind(const uint8_t *bytes, size_t size)
{
    if (size == 0)
        return "empty";
    if (is_safetensors(bytes, size))
        return "a safetensors file, which has weights but no graph" EXPORT_FROM_PYTORCH;
    for (size_t i = 0; i < RP_COUNT_OF(signatures); i++) {
        if (has_at(bytes, size, signatures[i].offset, signatures[i].magic))
            return signatures[i].kind;
    }
    return text_kind(bytes, size);
}
