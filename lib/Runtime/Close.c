//===- Close.c - A shared library frees its kernels when closed -----------===//

#include "Records.h"

/// Only the shared libraries that gemm-compile links pull in this symbol (with
/// -u gemmrtClose), so no other program runs the destructor.
__attribute__((destructor, visibility("hidden"))) void gemmrtClose(void) {
  gemmrtUnloadAll();
}
