//===- main.c - The start of each tool ------------------------------------===//
//
// Each tool is this main plus a function GEMM_TOOL_MAIN, which may live in a
// shared library that all three tools use.
//
//===----------------------------------------------------------------------===//

int GEMM_TOOL_MAIN(int argc, char **argv);

int main(int argc, char **argv) { return GEMM_TOOL_MAIN(argc, argv); }
