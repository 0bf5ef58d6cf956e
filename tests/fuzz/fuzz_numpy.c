// Reads a tensor from a NumPy file or archive, or else from an ONNX TensorProto.
#include "support.h"
#include "support/scratch.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const rp_dtype dtypes[] = {RP_FLOAT32, RP_FLOAT16, RP_INT32, RP_UINT8, RP_BOOL};
    const char *extension = size && data[0] == 0x93  ? ".npy"
                            : size && data[0] == 'P' ? ".npz"
                                                     : ".pb";
    for (size_t i = 0; i < COUNT_OF(dtypes); i++)
        read_as_input(extension, (bytes){data, size}, &(rp_port){"x", dtypes[i]});
    return 0;
}
