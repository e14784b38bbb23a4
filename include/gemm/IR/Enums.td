//===- Enums.td - The choices that schedules make ----------*- tablegen -*-===//

#ifndef GEMM_IR_ENUMS_TD
#define GEMM_IR_ENUMS_TD

include "mlir/IR/EnumAttr.td"

class Gemm_Enum<string name, string summary, list<I32EnumAttrCase> cases>
    : I32EnumAttr<name, summary, cases> {
  let cppNamespace = "::mlir::gemm";
}

def Gemm_Eviction : Gemm_Enum<"Eviction", "when the L2 cache drops a line", [
  I32EnumAttrCase<"First", 0, "first">,
  I32EnumAttrCase<"Last", 1, "last">]>;

def Gemm_TileOrder : Gemm_Enum<"TileOrder", "the order of work items", [
  I32EnumAttrCase<"Rows", 0, "rows">,
  I32EnumAttrCase<"Columns", 1, "columns">,
  I32EnumAttrCase<"Hilbert", 2, "hilbert">]>;

def Gemm_LaunchSignal : Gemm_Enum<"LaunchSignal",
    "when the next kernel may start", [
  I32EnumAttrCase<"Start", 0, "start">,
  I32EnumAttrCase<"Loaded", 1, "loaded">,
  I32EnumAttrCase<"Exit", 2, "exit">]>;

def Gemm_RoleKind : Gemm_Enum<"RoleKind", "the job of a warp role", [
  I32EnumAttrCase<"Producer", 0, "producer">,
  I32EnumAttrCase<"Consumer", 1, "consumer">,
  I32EnumAttrCase<"Epilogue", 2, "epilogue">,
  I32EnumAttrCase<"Scheduling", 3, "scheduling">]>;

def Gemm_ProductOperand : Gemm_Enum<"ProductOperand",
    "an operand of the contraction, as the input names it", [
  I32EnumAttrCase<"A", 0, "a">,
  I32EnumAttrCase<"B", 1, "b">]>;

def Gemm_Approximation : Gemm_Enum<"Approximation",
    "a function that the hardware approximates", [
  I32EnumAttrCase<"Exp2", 0, "exp2">,
  I32EnumAttrCase<"Reciprocal", 1, "reciprocal">,
  I32EnumAttrCase<"Quotient", 2, "quotient">,
  I32EnumAttrCase<"Tanh", 3, "tanh">]>;

def Gemm_Reduction : Gemm_Enum<"Reduction",
    "how f32 terms combine", [
  I32EnumAttrCase<"Add", 0, "add">,
  I32EnumAttrCase<"Maximum", 1, "maximum">,
  I32EnumAttrCase<"Minimum", 2, "minimum">,
  I32EnumAttrCase<"MaxNum", 3, "maxnum">,
  I32EnumAttrCase<"MinNum", 4, "minnum">]>;

#endif // GEMM_IR_ENUMS_TD
