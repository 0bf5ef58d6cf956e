// Rewrites kernels to divide, take roots and make halves as roughly as real GPUs do. lavapipe and
// PoCL round all three correctly, and so would hide a kernel that relies on it.
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "device/spirv/module.h"
#include "rigging/rigging.h"

enum {
    OP_FMUL = 133,
    OP_FDIV = 136,
    OP_VECTOR_TIMES_SCALAR = 142,
    GLSL_SQRT = 31,
    GLSL_INVERSE_SQRT = 32,
    GLSL_PACK_HALVES = 58,
    FLOAT_ONE = 0x3f800000,
    NEARLY_ONE = 0x3f7ff800, // 1 - 2^-13
    MOST_GROWTH = 4,
};

static uint32_t *put(uint32_t *end, uint32_t op, uint32_t count, const uint32_t *operands)
{
    *end = (count + 1) << 16 | op;
    memcpy(end + 1, operands, count * sizeof *operands);
    return end + 1 + count;
}

// a / b becomes a * (1 / b), as on most GPUs. sqrt(x) becomes x * inversesqrt(x), which serves for
// a positive x: lavapipe would turn 1 / inversesqrt(x) back. A number shrinks a little before it
// is packed, so that some round toward zero, but one that is already a half stays as it is.
uint32_t *roughen_spirv(const uint32_t *words, size_t *size)
{
    rp_spirv_module module = {words, *size / sizeof *words};
    uint32_t *result = malloc(*size * MOST_GROWTH), *end = result + SPIRV_HEADER_WORDS;
    uint32_t *ones = calloc(words[3], sizeof *ones); // For each type of floats, its constant 1.
    if (!result || !ones)
        abort();
    memcpy(result, words, SPIRV_HEADER_WORDS * sizeof *words);
    uint32_t *bound = &result[3], pair_type = 0, nearly_one = 0;

    rp_spirv_instruction next;
    for (size_t position = 0; rp_spirv_next(&module, &position, &next);) {
        const uint32_t *x = next.operands;
        if (next.op == OP_FDIV && ones[x[0]]) {
            end = put(end, OP_FDIV, 4, (uint32_t[]){x[0], *bound, ones[x[0]], x[3]});
            end = put(end, OP_FMUL, 4, (uint32_t[]){x[0], x[1], x[2], (*bound)++});
        } else if (next.op == OP_EXT_INST && x[3] == GLSL_SQRT && ones[x[0]]) {
            end = put(end, next.op, 5, (uint32_t[]){x[0], *bound, x[2], GLSL_INVERSE_SQRT, x[4]});
            end = put(end, OP_FMUL, 4, (uint32_t[]){x[0], x[1], x[4], (*bound)++});
        } else if (next.op == OP_EXT_INST && x[3] == GLSL_PACK_HALVES) {
            end = put(end, OP_VECTOR_TIMES_SCALAR, 4,
                      (uint32_t[]){pair_type, *bound, x[4], nearly_one});
            end = put(end, next.op, 5, (uint32_t[]){x[0], x[1], x[2], x[3], (*bound)++});
        } else {
            end = put(end, next.op, next.count, x);
        }
        if (next.op == OP_TYPE_FLOAT && x[1] == 32) {
            ones[x[0]] = (*bound)++;
            end = put(end, OP_CONSTANT, 3, (uint32_t[]){x[0], ones[x[0]], FLOAT_ONE});
            nearly_one = (*bound)++;
            end = put(end, OP_CONSTANT, 3, (uint32_t[]){x[0], nearly_one, NEARLY_ONE});
        } else if (next.op == OP_TYPE_VECTOR && ones[x[1]]) {
            pair_type = x[2] == 2 ? x[0] : pair_type;
            uint32_t one = ones[x[1]];
            ones[x[0]] = (*bound)++;
            end = put(end, OP_CONSTANT_COMPOSITE, 2 + x[2],
                      (uint32_t[]){x[0], ones[x[0]], one, one, one, one});
        }
    }
    free(ones);
    *size = (size_t)(end - result) * sizeof *end;
    return result;
}

// The length of the name, number, call or bracketed expression at the start of `text`.
static int operand_length(const char *text)
{
    int length = 0;
    for (int depth = 0; text[length]; length++) {
        char c = text[length];
        depth += (c == '(' || c == '[') - (c == ')' || c == ']');
        if (depth < 0 || (depth == 0 && !isalnum((unsigned char)c) && !strchr("_.)]", c)))
            break;
    }
    return length;
}

// Each quotient and root of floats comes out a unit or two short, which OpenCL allows. The source
// does not tell its floats from its integers, but for an integer the error rounds to 0.
char *roughen_opencl(const char *source)
{
    char *result;
    size_t size;
    FILE *out = open_memstream(&result, &size);
    if (!out)
        abort();
    fputs("#define RAISED(x) ((x) + (__typeof__(x))0x1p-23f * (x))\n"
          "#define LOWERED_ROOT(x) (sqrt(x) * (1.0f - 0x1p-23f))\n",
          out);
    while (*source) {
        int sign = strncmp(source, " / ", 3) == 0 ? 3 : strncmp(source, " /= ", 4) == 0 ? 4 : 0;
        int length = sign ? operand_length(source + sign) : 0;
        if (length) {
            fprintf(out, "%.*sRAISED(%.*s)", sign, source, length, source + sign);
            source += sign + length;
        } else if (strncmp(source, " sqrt(", 6) == 0) {
            fputs(" LOWERED_ROOT(", out);
            source += 6;
        } else {
            fputc(*source++, out);
        }
    }
    fclose(out);
    return result;
}
