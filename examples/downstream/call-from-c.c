//===- call-from-c.c - Compiling and running through the C API ------------===//

#include "gemm-c/Gemm.h"

#include <stdio.h>
#include <string.h>

enum { M = 5, N = 8, K = 16 };

static const char source[] =
    "func.func @f(%a: memref<?x16xi8>, %b: memref<16x8xi8>, %c: "
    "memref<?x8xi32>) {\n"
    "  linalg.matmul ins(%a, %b : memref<?x16xi8>, memref<16x8xi8>)\n"
    "                outs(%c : memref<?x8xi32>)\n"
    "  return\n"
    "}";

int main(void) {
  _Alignas(16) static int8_t a[M][K], b[K][N];
  _Alignas(16) static int32_t c[M][N];
  memset(a, 2, sizeof a);
  memset(b, 3, sizeof b);

  // Each buffer's address is followed by its dynamic sizes. gemmLaunch takes
  // the same array, with device addresses, and a stream.
  int64_t words[] = {(int64_t)a, M, (int64_t)b, (int64_t)c, M};
  GemmModule *module = gemmCompile(source, strlen(source), NULL);
  GemmFunction *function = module ? gemmModuleGetFunction(module, "f") : NULL;
  if (!function || gemmSimulate(function, words) != 0) {
    fprintf(stderr, "%s\n", gemmLastError());
    return 1;
  }
  printf("%sThe last sum is %d.\n", gemmModuleGetText(module, "report"),
         c[M - 1][N - 1]);
  gemmModuleDestroy(module);
  return 0;
}
