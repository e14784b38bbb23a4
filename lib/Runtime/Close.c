//===- Close.c - A shared library frees its kernels when closed -----------===//

#include "Records.h"

/// Only the libraries that gemm-compile links ask for this symbol, so no other
/// program runs it.
__attribute__((destructor, visibility("hidden"))) void gemmrtClose(void) {
  gemmrtUnloadAll();
}
