//===- Overlap.c - Whether strided buffers share memory -------------------===//
//
// Two views overlap if a linear equation in their bounded indices has a
// solution. Searching the indices in order of decreasing stride decides that in
// a few steps for any usual layout, such as the left and right halves of a
// matrix or its even and odd rows.
//
//===----------------------------------------------------------------------===//

#include "Call.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_STEPS = 1 << 20 };

/// Wide enough that adding strides times sizes to an address cannot overflow.
typedef __int128 Wide;

/// Stands for `stride * x`, where x is any integer from 0 to `last`.
struct Term {
  int64_t stride, last;
};

static int64_t getRank(const int64_t *view) { return view[GEMMRT_VIEW_RANK]; }

static int64_t getSize(const int64_t *view, int64_t i) {
  return view[GEMMRT_VIEW_SIZES + i];
}

static int64_t getStrideBytes(const int64_t *view, int64_t i) {
  uint64_t stride = view[GEMMRT_VIEW_SIZES + getRank(view) + i];
  return (int64_t)(stride * view[GEMMRT_VIEW_ELEMENT_BYTES]);
}

/// The addresses of a view's lowest and highest element.
struct Span {
  Wide low, high;
  int isEmpty;
};

static struct Span getSpan(const int64_t *view) {
  struct Span span = {view[GEMMRT_VIEW_ADDRESS], view[GEMMRT_VIEW_ADDRESS], 0};
  for (int64_t i = 0; i < getRank(view); ++i) {
    Wide reach = (Wide)getStrideBytes(view, i) * (getSize(view, i) - 1);
    *(reach < 0 ? &span.low : &span.high) += reach;
    span.isEmpty |= getSize(view, i) <= 0;
  }
  return span;
}

/// Inserts `term` into the `count` terms, keeping them sorted by decreasing
/// stride, and returns the new count.
static int insertTerm(struct Term *terms, int count, struct Term term) {
  if (term.stride == 0 || term.last == 0)
    return count;
  int i = count;
  for (; i > 0 && terms[i - 1].stride < term.stride; --i)
    terms[i] = terms[i - 1];
  terms[i] = term;
  return count + 1;
}

static struct Term getTerm(const int64_t *view, int64_t i) {
  return (struct Term){llabs(getStrideBytes(view, i)), getSize(view, i) - 1};
}

/// Merges a term into the one with the next smaller stride if together they
/// reach every multiple of that stride, as the rows and columns of a dense
/// matrix do. Returns the new count.
static int mergeTerms(struct Term *terms, int count) {
  int kept = 0;
  for (int i = 0; i < count; ++i) {
    struct Term term = terms[i];
    while (kept > 0 && terms[kept - 1].stride % term.stride == 0 &&
           terms[kept - 1].stride / term.stride <= term.last + 1) {
      --kept;
      term.last += terms[kept].stride / term.stride * terms[kept].last;
    }
    terms[kept++] = term;
  }
  return kept;
}

static int64_t gcd(int64_t x, int64_t y) { return y ? gcd(y, x % y) : x; }

/// Whether the terms can sum to a value from `low` to `high`. Also returns
/// true, the safe answer, once the budget `steps` runs out.
static int canReach(const struct Term *terms, int count, int64_t low,
                    int64_t high, int64_t *steps) {
  if (count == 0 || high < 0 || --*steps < 0)
    return *steps < 0 || (low <= 0 && high >= 0);
  int64_t stride = terms->stride, divisor = stride, rest = 0;
  for (int i = 1; i < count; ++i) {
    rest += terms[i].stride * terms[i].last;
    divisor = gcd(divisor, terms[i].stride);
  }
  if (high / divisor * divisor < low)
    return 0;
  int64_t first = low > rest ? (low - rest + stride - 1) / stride : 0;
  for (int64_t x = first; x <= terms->last && x * stride <= high; ++x)
    if (canReach(terms + 1, count - 1, low - x * stride, high - x * stride,
                 steps))
      return 1;
  return 0;
}

static int solve(struct Term *terms, int count, int64_t low, int64_t high) {
  int64_t steps = MAX_STEPS;
  return canReach(terms, mergeTerms(terms, count), low, high, &steps);
}

/// Whether `span` exceeds 2^60 bytes. No real buffer does, and the search could
/// overflow on such a view.
static int isTooLarge(struct Span span) {
  return span.high - span.low > (Wide)1 << 60;
}

static int coincide(const int64_t *x, const int64_t *y) {
  if (memcmp(x, y, GEMMRT_VIEW_SIZES * sizeof *x) != 0)
    return 0;
  for (int64_t i = 0; i < getRank(x); ++i)
    if (getSize(x, i) != getSize(y, i) ||
        (getSize(x, i) > 1 && getStrideBytes(x, i) != getStrideBytes(y, i)))
      return 0;
  return 1;
}

int32_t gemmrtOverlaps(const int64_t *x, const int64_t *y,
                       int32_t mayCoincide) {
  struct Span first = getSpan(x), second = getSpan(y);
  int64_t xBytes = x[GEMMRT_VIEW_ELEMENT_BYTES],
          yBytes = y[GEMMRT_VIEW_ELEMENT_BYTES];
  if (first.isEmpty || second.isEmpty || first.high + xBytes <= second.low ||
      second.high + yBytes <= first.low || (mayCoincide && coincide(x, y)))
    return 0;
  if (isTooLarge(first) || isTooLarge(second))
    return 1;

  // Count x upwards from its lowest element and y downwards from its highest,
  // so that all strides are positive.
  struct Term terms[getRank(x) + getRank(y) + 1];
  int count = 0;
  for (int64_t i = 0; i < getRank(x); ++i)
    count = insertTerm(terms, count, getTerm(x, i));
  for (int64_t i = 0; i < getRank(y); ++i)
    count = insertTerm(terms, count, getTerm(y, i));
  int64_t distance = (int64_t)(second.high - first.low);
  return solve(terms, count, distance - (xBytes - 1), distance + (yBytes - 1));
}

int32_t gemmrtOverlapsItself(const int64_t *view) {
  struct Span span = getSpan(view);
  if (span.isEmpty || isTooLarge(span))
    return 0;
  // Look for two different indices with the same address. Try each dimension as
  // the first in which they differ; in later dimensions the difference may have
  // either sign.
  for (int64_t first = 0; first < getRank(view); ++first) {
    struct Term terms[getRank(view)], own = getTerm(view, first);
    if (own.last-- == 0)
      continue;
    int count = 0;
    int64_t target = -own.stride;
    for (int64_t i = first + 1; i < getRank(view); ++i) {
      struct Term term = getTerm(view, i);
      target += term.stride * term.last;
      term.last *= 2;
      count = insertTerm(terms, count, term);
    }
    if (target >= 0 &&
        solve(terms, insertTerm(terms, count, own), target, target))
      return 1;
  }
  return 0;
}

void gemmrtRequireDisjoint(const char *place, int64_t count,
                           const struct GemmrtArgument *arguments) {
  const struct GemmrtArgument *end = arguments + count;
  for (const struct GemmrtArgument *x = end; x-- != arguments;) {
    if (!x->isWritten)
      continue;
    if (gemmrtOverlapsItself(x->view))
      gemmrtFail(GEMMRT_INVALID_ARGUMENT,
                 "%s%s is written, but its elements share memory", place,
                 x->name);
    for (const struct GemmrtArgument *y = arguments; y != end; ++y)
      if (y != x && gemmrtOverlaps(x->view, y->view, 0))
        gemmrtFail(GEMMRT_INVALID_ARGUMENT, "%s%s overlaps %s", place, x->name,
                   y->name);
  }
}
