//===- Call.c - The state of this thread's call ---------------------------===//

#include "Call.h"

#include <stdarg.h>
#include <stdio.h>

static _Thread_local struct {
  CUstream stream;
  enum GemmrtStatus status;
  int isDry;
  char message[512];
} call;

CUstream gemmrtGetStream(void) { return call.stream; }

int gemmrtHasFailed(void) { return call.status != GEMMRT_SUCCESS; }

void gemmrtSetDryRun(int32_t isDry) { call.isDry = isDry; }

int gemmrtIsDryRun(void) { return call.isDry; }

void gemmrtFail(enum GemmrtStatus status, const char *format, ...) {
  if (gemmrtHasFailed())
    return;
  call.status = status;
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(call.message, sizeof call.message, format, arguments);
  va_end(arguments);
}

const char *gemmrtLastError(void) { return call.message; }

void gemmrtBegin(void *stream) {
  call.stream = stream;
  call.status = GEMMRT_SUCCESS;
}

int32_t gemmrtEnd(void) {
  enum GemmrtStatus status = call.status;
  gemmrtBegin(NULL);
  return status;
}

void gemmrtRequire(int32_t condition, const char *message) {
  if (!condition)
    gemmrtFail(GEMMRT_INVALID_ARGUMENT, "%s", message);
}
