//===- Pairing.cpp - Columns that a rotation combines ---------------------===//

#include "gemm/IR/Pairing.h"
#include "gemm/IR/KernelBuilder.h"

using namespace mlir;
using namespace mlir::gemm;

int64_t Pairing::getPartner(int64_t column) const {
  int64_t place = column % period;
  if (place / distance % 2 == 1)
    return column - distance;
  return place + distance < period ? column + distance : column;
}

Int Pairing::buildPartner(Int column) const {
  if (flipsBit())
    return column ^ distance;
  Int place = column % period, isLower = place / distance % 2 == 0;
  Int above = (place < period - distance).select(column + distance, column);
  return isLower.select(above, column - distance);
}
