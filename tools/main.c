//===- main.c - The start of each tool ------------------------------------===//
//
// The rest of a tool may lie in a library that all three share.
//
//===----------------------------------------------------------------------===//

int GEMM_TOOL_MAIN(int argc, char **argv);

int main(int argc, char **argv) { return GEMM_TOOL_MAIN(argc, argv); }
