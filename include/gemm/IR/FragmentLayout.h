//===- FragmentLayout.h - Accumulator elements by thread --------*- C++ -*-===//
//
// A warp holds some rows of an accumulator, and each of its lanes holds a
// fragment: a list of elements. With 16 rows per warp, 4 lanes per row and runs
// of 2 adjacent columns, the first 8 columns are held as follows. Each entry is
// lane:element.
//
//   column   0     1     2     3     4     5     6     7
//   row 0    0:0   0:1   1:0   1:1   2:0   2:1   3:0   3:1
//   row 1    4:0   4:1   5:0   5:1   6:0   6:1   7:0   7:1
//   ...
//   row 8    0:2   0:3   1:2   1:3   2:2   2:3   3:2   3:3
//   ...
//   row 15   28:2  28:3  29:2  29:3  30:2  30:3  31:2  31:3
//
// The next 8 columns repeat the pattern with elements 4 to 7.
//
//===----------------------------------------------------------------------===//

#ifndef GEMM_IR_FRAGMENTLAYOUT_H
#define GEMM_IR_FRAGMENTLAYOUT_H

#include <cstdint>

namespace mlir::gemm {

constexpr int64_t kWarpThreads = 32;
constexpr int64_t kWarpgroupThreads = 128;

struct FragmentLayout {
  /// The rows that one warp holds.
  int64_t warpRows;
  /// The lanes that share a row.
  int64_t lanesPerRow;
  /// The number of adjacent columns that one lane holds.
  int64_t run;

  /// The number of columns after which the pattern repeats.
  constexpr int64_t getBlockColumns() const { return lanesPerRow * run; }
  /// The number of different rows in which a lane holds elements.
  constexpr int64_t countLaneRows() const { return warpRows / getRowStep(); }
  /// The number of different columns in which a lane holds elements, in a tile
  /// that is `columns` wide.
  constexpr int64_t countLaneColumns(int64_t columns) const {
    return columns / lanesPerRow;
  }
  /// The elements that a lane holds in `columns` columns.
  constexpr int64_t countElements(int64_t columns) const {
    return countLaneRows() * countLaneColumns(columns);
  }

  /// The position of a lane's first element. `Number` is an integer, or an
  /// `Int` in code that is being built.
  template <typename Number>
  Number getFirstRow(Number lane) const {
    return lane / lanesPerRow;
  }
  template <typename Number>
  Number getFirstColumn(Number lane) const {
    return lane % lanesPerRow * run;
  }

  /// Which of a lane's rows, and which of a lane's columns, holds `element`.
  /// Both are numbered from 0 within the lane.
  constexpr int64_t getRowNumber(int64_t element) const {
    return element / run % countLaneRows();
  }
  constexpr int64_t getColumnNumber(int64_t element) const {
    return element / (run * countLaneRows()) * run + element % run;
  }

  /// The distance in the tile from a lane's first row or column to the lane's
  /// row or column `number`.
  constexpr int64_t getRowOffset(int64_t number) const {
    return number * getRowStep();
  }
  constexpr int64_t getColumnOffset(int64_t number) const {
    return number / run * getBlockColumns() + number % run;
  }

  /// How far `element` lies from a lane's first element.
  constexpr int64_t getRow(int64_t element) const {
    return getRowOffset(getRowNumber(element));
  }
  constexpr int64_t getColumn(int64_t element) const {
    return getColumnOffset(getColumnNumber(element));
  }

  constexpr bool operator==(const FragmentLayout &other) const {
    return warpRows == other.warpRows && lanesPerRow == other.lanesPerRow &&
           run == other.run;
  }

private:
  /// The rows that the 32 lanes cover at once.
  constexpr int64_t getRowStep() const { return kWarpThreads / lanesPerRow; }
};

/// The layout that PTX calls m16n8, which is drawn above. The accumulators of
/// mma.sync and wgmma have it, and stmatrix stores it.
constexpr FragmentLayout kM16N8Layout{16, 4, 2};

} // namespace mlir::gemm

#endif // GEMM_IR_FRAGMENTLAYOUT_H
