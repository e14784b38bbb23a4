//===- gemm-worker.c - One compile, in a process of its own ---------------===//
//
// The Python package compiles here, because it can stop a process at any time.
// Standard input holds the options of gemmCompile, each ended by a zero byte,
// then another zero byte, and then the source. Standard output receives the
// saved module, or else the error if the exit status is 1.
//
//===----------------------------------------------------------------------===//

#include "gemm-c/Gemm.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

enum { kMostOptions = 31 };

int main(void) {
  // A caller that is killed cannot stop this process itself.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  struct stat file;
  const char *next = fstat(STDIN_FILENO, &file)
                         ? MAP_FAILED
                         : mmap(NULL, (size_t)file.st_size, PROT_READ,
                                MAP_PRIVATE, STDIN_FILENO, 0);
  if (next == MAP_FAILED) {
    perror("gemm-worker: standard input must be a file");
    return 2;
  }
  const char *end = next + file.st_size;
  const char *options[kMostOptions + 1] = {0};
  for (int i = 0; i < kMostOptions && next < end && *next; ++i) {
    options[i] = next;
    next += strnlen(next, (size_t)(end - next)) + 1;
  }
  if (next >= end || *next) {
    (void)fputs("gemm-worker: the options do not end\n", stderr);
    return 2;
  }

  ++next;
  GemmModule *module = gemmCompile(next, (size_t)(end - next), options);
  const char *saved = module ? gemmModuleGetText(module, "saved") : NULL;
  if (fputs(saved ? saved : gemmLastError(), stdout) < 0 || fflush(stdout))
    _exit(2);
  // Freeing the compiler's memory would only delay the caller.
  _exit(!saved);
}
