// Calls a compiled matmul from C, on a stream of its own, and checks it.
//
//   gemm-compile examples/matmul_memref.mlir --emit=object -o matmul.o
//   cc examples/c/main.c matmul.o build/lib/libgemm_runtime.a -I. -lcuda
//
// The program needs the CUDA driver and nothing else.

#include "matmul.h"

#include <cuda.h>
#include <stdio.h>
#include <stdlib.h>

enum { M = 384, N = 520, K = 320 };

static _Float16 a[M][K], b[K][N];
static float c[M][N];

static void check(CUresult result) {
  if (result == CUDA_SUCCESS)
    return;
  const char *message = "unknown error";
  cuGetErrorString(result, &message);
  fprintf(stderr, "CUDA: %s\n", message);
  exit(1);
}

static void *upload(const void *data, size_t bytes, CUstream stream) {
  CUdeviceptr buffer = 0;
  check(cuMemAlloc(&buffer, bytes));
  check(cuMemcpyHtoDAsync(buffer, data, bytes, stream));
  return (void *)buffer;
}

static int countWrong(void) {
  int wrong = 0;
  for (int m = 0; m < M; ++m) {
    for (int n = 0; n < N; ++n) {
      float sum = 0;
      for (int k = 0; k < K; ++k)
        sum += (float)a[m][k] * (float)b[k][n];
      wrong += c[m][n] != sum;
    }
  }
  return wrong;
}

int main(void) {
  for (int k = 0; k < K; ++k) {
    for (int m = 0; m < M; ++m)
      a[m][k] = (_Float16)((m + 2 * k) % 7 - 3);
    for (int n = 0; n < N; ++n)
      b[k][n] = (_Float16)((3 * k + n) % 5 - 2);
  }

  CUdevice device = 0;
  CUcontext context = NULL;
  CUstream stream = NULL;
  check(cuInit(0));
  check(cuDeviceGet(&device, 0));
  check(cuDevicePrimaryCtxRetain(&context, device));
  check(cuCtxSetCurrent(context));
  check(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));

  void *result = upload(c, sizeof c, stream);
  if (matmul(stream, upload(a, sizeof a, stream), upload(b, sizeof b, stream),
             result) != 0) {
    fprintf(stderr, "matmul: %s\n", gemmrtLastError());
    return 1;
  }
  check(cuMemcpyDtoHAsync(c, (CUdeviceptr)result, sizeof c, stream));
  check(cuStreamSynchronize(stream));

  int wrong = countWrong();
  printf("%d of %d elements are wrong\n", wrong, M * N);
  return wrong != 0;
}
