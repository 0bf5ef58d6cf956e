// Packing a matmul's weights so that they stay narrow: as codes of 4 or 8 bits, or as halves. The
// CPU and GPUs share the layout.
//
// The channels are cut into panels of `width`. Each part of a panel has an item for each channel:
//
//   the bias         a float
//   the zero point   a float that is a whole number. It counts only if the blocks have none
//   and then, for each block of the depth:
//     the scale        a float
//     the zero point   `zero_size` bytes: nothing, a code, or a float
//     the weights      one row of 32-bit words for each 32 / `bits` steps of depth
//
// Codes are unsigned, and the zero points have been shifted to match. Halves have no words and no
// zero points, but a row for each step. The padding is zeros.
#ifndef RP_BACKEND_WEIGHTS_NARROW_H
#define RP_BACKEND_WEIGHTS_NARROW_H

#include "backend/weights/weights.h"
#include "graph/constants/coded.h"

enum {
    RP_NARROW_HEADER_ROWS = 2,
    RP_NARROW_RUN = 32, // A block that spans the whole depth is padded to a multiple of this.
};

typedef struct rp_narrow_layout {
    size_t bits; // 4, 8, or 16 for halves.
    size_t zero_size;
    size_t width, panels;
    size_t depth, block_depth, blocks;
    size_t block_size, panel_size; // In bytes.
    bool allows_byte_inputs;
} rp_narrow_layout;

// Gives the lowest bit of a word's code `step`. The low halves of its bytes have the first four of
// 4-bit codes, so that one mask makes them a quad of bytes.
static inline unsigned rp_narrow_shift(size_t step)
{
    return (unsigned)(step % 4 * 8 + step / 4 * 4);
}

// Returns false unless the node has coded weights, or enough weights in halves.
bool rp_narrow_layout_of(const rp_graph *graph, const rp_node *node, size_t width,
                         rp_narrow_layout *out_layout);

// The weights of a node while they are packed. The struct must not move.
typedef struct rp_narrow_packer {
    rp_narrow_layout layout;
    rp_weights weights;
    rp_coded_recipe coded; // The codes' view counts fields of `field_bits` in a value of bytes.
    int field_bits;
    bool is_signed;
    rp_loan loan;
} rp_narrow_packer;

// Borrows the node's codes. Its other constants must have been lent by rp_weights_borrow().
rp_status rp_narrow_begin(const rp_graph *graph, const rp_node *node,
                          const rp_narrow_layout *layout, rp_narrow_packer *out_packer);
void rp_narrow_end(rp_narrow_packer *packer);

// Writes one panel to its place in `panels`, which is aligned. Thread-safe.
void rp_narrow_pack(const rp_narrow_packer *packer, size_t panel, uint8_t *panels);

#endif
