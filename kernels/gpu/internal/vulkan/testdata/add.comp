#version 460
#extension GL_EXT_buffer_reference : require
#extension GL_KHR_shader_subgroup_arithmetic : require

// The kernel that package drivertest expects. It gives wrong answers if the specialisation constants are wrong.
layout(local_size_x = 64) in;
layout(constant_id = 0) const uint lanes = 1;
layout(constant_id = 2) const uint sharedVectors = 1;
layout(buffer_reference, buffer_reference_align = 4) buffer Words { uint at[]; };
layout(push_constant) uniform Arguments { Words to, from; uint addend; };
shared uvec4 passing[sharedVectors];

void main() {
    uint i = gl_GlobalInvocationID.x, mirrored = 63 - gl_LocalInvocationID.x;
    passing[mirrored].x = from.at[i];
    barrier();
    to.at[i] = passing[mirrored].x + addend + (subgroupAdd(1u) - lanes) + (sharedVectors - 64);
}
