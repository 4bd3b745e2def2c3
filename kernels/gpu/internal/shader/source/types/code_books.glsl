// The 16 signed bytes that the codes of IQ4 and MXFP4 stand for. They are constants of ggml's format.

#ifndef Q4_0
#define SIGNED_CODES
#endif
#define NON_LINEAR uvec4(0xbfad9881u, 0xf6eaddcfu, 0x26190d01u, 0x71594535u)
#define TWICE_FP4 uvec4(0x03020100u, 0x0c080604u, 0xfdfeff00u, 0xf4f8fafcu)
