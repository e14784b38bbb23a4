include_directories(${PROJECT_SOURCE_DIR}/include ${MLIR_INCLUDE_DIRS})
file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/IR
  ${CMAKE_CURRENT_BINARY_DIR}/TransformOps
  ${CMAKE_CURRENT_BINARY_DIR}/reference)

set(LLVM_TARGET_DEFINITIONS IR/Enums.td)
mlir_tablegen(IR/Enums.h.inc -gen-enum-decls)
mlir_tablegen(IR/Enums.cpp.inc -gen-enum-defs)

set(LLVM_TARGET_DEFINITIONS IR/Interfaces.td)
mlir_tablegen(IR/Interfaces.h.inc -gen-attr-interface-decls)
mlir_tablegen(IR/Interfaces.cpp.inc -gen-attr-interface-defs)
mlir_tablegen(IR/OpInterfaces.h.inc -gen-op-interface-decls)
mlir_tablegen(IR/OpInterfaces.cpp.inc -gen-op-interface-defs)

set(LLVM_TARGET_DEFINITIONS IR/Attrs.td)
mlir_tablegen(IR/Dialect.h.inc -gen-dialect-decls -dialect=gemm)
mlir_tablegen(IR/Dialect.cpp.inc -gen-dialect-defs -dialect=gemm)
mlir_tablegen(IR/Attrs.h.inc -gen-attrdef-decls -attrdefs-dialect=gemm)
mlir_tablegen(IR/Attrs.cpp.inc -gen-attrdef-defs -attrdefs-dialect=gemm)

set(LLVM_TARGET_DEFINITIONS IR/Ops.td)
mlir_tablegen(IR/Types.h.inc -gen-typedef-decls -typedefs-dialect=gemm)
mlir_tablegen(IR/Types.cpp.inc -gen-typedef-defs -typedefs-dialect=gemm)
mlir_tablegen(IR/Ops.h.inc -gen-op-decls)
mlir_tablegen(IR/Ops.cpp.inc -gen-op-defs)
mlir_tablegen(reference/dialect.md -gen-dialect-doc -dialect=gemm)

set(LLVM_TARGET_DEFINITIONS TransformOps/TransformOps.td)
mlir_tablegen(TransformOps/TransformOps.h.inc -gen-op-decls)
mlir_tablegen(TransformOps/TransformOps.cpp.inc -gen-op-defs)
mlir_tablegen(reference/transform-ops.md -gen-op-doc)

set(LLVM_TARGET_DEFINITIONS Passes.td)
mlir_tablegen(Passes.h.inc -gen-pass-decls -name Gemm)
mlir_tablegen(reference/passes.md -gen-pass-doc)

add_public_tablegen_target(GemmIncGen)
