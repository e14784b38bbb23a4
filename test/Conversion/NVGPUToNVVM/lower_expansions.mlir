// RUN: gemm-opt %s --gemm-lower-expansions | FileCheck %s

// CHECK-LABEL: func @two_dynamic_sizes(
// CHECK-SAME:    %[[X:.*]]: memref<?xf32>, %[[ROWS:.*]]: index, %[[COLUMNS:.*]]: index
// CHECK:         %[[STRIDE:.*]] = arith.muli %strides, %[[COLUMNS]]
// CHECK:         %[[Y:.*]] = memref.reinterpret_cast %[[X]] to offset: [0], sizes: [%[[ROWS]], %[[COLUMNS]]], strides: [%[[STRIDE]], 1]
// CHECK:         return %[[Y]]
func.func @two_dynamic_sizes(%x: memref<?xf32>, %rows: index, %columns: index) -> memref<?x?xf32> {
  %y = memref.expand_shape %x [[0, 1]] output_shape [%rows, %columns] : memref<?xf32> into memref<?x?xf32>
  return %y : memref<?x?xf32>
}

// Upstream can lower a reshape with one dynamic size, so the op stays.
// CHECK-LABEL: func @one_dynamic_size(
// CHECK-NEXT:    memref.expand_shape
func.func @one_dynamic_size(%x: memref<?xf32>, %rows: index) -> memref<?x4xf32> {
  %y = memref.expand_shape %x [[0, 1]] output_shape [%rows, 4] : memref<?xf32> into memref<?x4xf32>
  return %y : memref<?x4xf32>
}
