// The ops of Mini, a small compiler that knows nothing of Baton.

include "mlir/IR/OpBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Mini_Dialect : Dialect {
  let name = "mini";
  let cppNamespace = "::mini";
}

defvar Matrix = 2DTensorOf<[F32]>;

class Mini_Op<string mnemonic> : Op<Mini_Dialect, mnemonic, [Pure]> {
  let results = (outs Matrix:$result);
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results)";
}

def Mini_DenseOp : Mini_Op<"dense"> {
  let summary = "A matrix product, whose negative elements `relu` clears";
  let arguments = (ins Matrix:$input, Matrix:$weight, UnitAttr:$relu);
}

def Mini_NormalizeOp : Mini_Op<"normalize"> {
  let summary = "Divides each row by the root of its mean square";
  let arguments = (ins Matrix:$input);
}

def Mini_AddOp : Mini_Op<"add"> {
  let summary = "The sum of two matrices";
  let arguments = (ins Matrix:$lhs, Matrix:$rhs);
}
