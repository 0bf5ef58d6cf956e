typedef struct {
    uchar small;
    uint add;
} extras;

// Reverses each four words. Its arguments are of every kind.
__kernel __attribute__((reqd_work_group_size(4, 1, 1)))
void reverse(ushort factor, __global const uint *source, extras more, __local uint *staged,
             __global uint *target)
{
    size_t lane = get_local_id(0);
    staged[lane] = source[get_global_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
    target[get_global_id(0)] = staged[3 - lane] * factor + more.add + more.small;
}

__kernel void other(__constant float *table, __global float *out)
{
    out[get_global_id(0)] = table[0];
}
