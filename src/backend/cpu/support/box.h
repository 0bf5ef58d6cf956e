// Copying a box of elements from any strides to any others.
#ifndef RP_BACKEND_CPU_SUPPORT_BOX_H
#define RP_BACKEND_CPU_SUPPORT_BOX_H

#include <stddef.h>

enum {
    RP_BOX_RANK = 3
};

// Copies `size[0] * size[1] * size[2]` elements, which need not be aligned. The strides count
// elements.
void rp_copy_box(size_t element_size, const size_t *size, void *to, const ptrdiff_t *to_strides,
                 const void *from, const ptrdiff_t *from_strides);

#endif
