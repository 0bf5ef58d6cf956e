#version 450
// A shader as its author would write it for any other runtime. It has no binding 1.
layout(local_size_x = 4) in;
layout(constant_id = 0) const uint ROWS = 2;
layout(constant_id = 1) const uint FACTOR = 7;
layout(binding = 0) readonly buffer Source { uint source[]; };
layout(binding = 2) writeonly buffer Target { uint target[]; };
layout(push_constant) uniform Parameters { uint add; float unused; };

shared uint staged[ROWS * 4];

void main()
{
    uint lane = gl_LocalInvocationID.x;
    staged[lane] = source[gl_GlobalInvocationID.x];
    barrier();
    target[gl_GlobalInvocationID.x] = staged[3 - lane] * FACTOR + add;
}
