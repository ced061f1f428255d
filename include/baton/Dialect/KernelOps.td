// The internal ops that stand for a group of ops which one kernel computes.

#ifndef BATON_DIALECT_KERNELOPS_TD
#define BATON_DIALECT_KERNELOPS_TD

include "baton/Dialect/BatonAttrs.td"
include "mlir/Interfaces/ControlFlowInterfaces.td"
include "mlir/Interfaces/DestinationStyleOpInterface.td"
include "mlir/Interfaces/InferTypeOpInterface.td"

// Such an op works on tensors or on buffers, and overwrites its last operand.
class Baton_KernelOp<string mnemonic> : Baton_InternalOp<mnemonic, [
    DestinationStyleOpInterface, DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let results = (outs Optional<AnyRankedTensor>:$result);
  let hasVerifier = 1;
}

def Baton_GemmOp : Baton_KernelOp<"gemm"> {
  let summary = "A batch of matrix products, with what follows each sum";
  let description = [{
    Made by `baton-select-gemms`. `out` is B x M x N and `lhs` is B x M x K. `rhs`
    is B x K x N, or B x N x K if it is `transposed`, or packed as B x P x K x W:
    P panels of W columns, the last one padded. An operand whose B is a static 1
    is shared by the batch. The factors may be narrower than the sums.

    With an `encoding` the panels hold words, and the first `extras` are the
    scales and the offsets, each B x P x G x W for G groups, and each step's group,
    as far as it has those. With `windows`, `lhs` is flat. If the op is `routed`,
    the next extra says for each row which of `rhs`'s B matrices it takes, and a
    row that names none has sums of zero.

    `baton-group-kernels` adds the regions. With `prologue`, the first makes a
    factor from an element of `lhs` and of each of the next extras, which are
    B x M x K. The other is the epilogue, which makes an element of `out` from its
    sum and from the remaining extras, which are B x M x N. An extra has a static
    1 wherever it is the same.

    A GPU's product has `library` in place of regions. The remaining extras are
    then its bias and its addend, and `out` may have the factors' type.
  }];
  let arguments = (ins AnyShaped:$lhs, AnyShaped:$rhs, Variadic<AnyShaped>:$extras,
                       AnyShaped:$out, OptionalAttr<Baton_EncodingAttr>:$encoding,
                       OptionalAttr<Baton_WindowsAttr>:$windows, UnitAttr:$transposed,
                       UnitAttr:$routed, UnitAttr:$prologue,
                       OptionalAttr<Baton_LibraryProductAttr>:$library);
  let regions = (region VariadicRegion<SizedRegion<1>>:$bodies);
  let builders = [OpBuilder<(ins "::mlir::Type":$result, "::mlir::Value":$lhs,
                                 "::mlir::Value":$rhs, "::mlir::Value":$out,
                                 CArg<"::mlir::ValueRange", "{}">:$extras,
                                 CArg<"unsigned", "0">:$bodies), [{
    $_state.addOperands({lhs, rhs});
    $_state.addOperands(extras);
    $_state.addOperands(out);
    while ($_state.regions.size() < bodies)
      $_state.addRegion();
    if (result)
      $_state.addTypes(result);
  }]>];
  let assemblyFormat = [{
    $lhs `,` $rhs (`with` `(` $extras^ `:` type($extras) `)`)? `into` $out attr-dict `:`
    type($lhs) `,` type($rhs) `,` type($out) (`->` type($result)^)? (`using` $bodies^)?
  }];
  let extraClassDeclaration = [{
    MutableOperandRange getDpsInitsMutable() { return getOutMutable(); }
    bool isPacked() { return getRhs().getType().getRank() == 4; }
    /// These eight are null if the op has none.
    Value getScales();
    Value getOffsets();
    Value getGroups();
    Value getRoutes();
    Value getBias();
    Value getAddend();
    Block *getPrologueBody();
    Block *getEpilogueBody();
    OperandRange getPrologueInputs();
    OperandRange getEpilogueInputs();
    Type getSumType();
    /// That of lhs, after the prologue.
    Type getFactorType();
    bool isLhsTransposed() { return getLibrary() && getLibraryAttr().getTransposedLhs(); }
    /// K, which may be `?`.
    int64_t getDepth();
  }];
}

def Baton_TiledAttentionOp : Baton_KernelOp<"tiled_attention"> {
  let summary = "Attention that holds only a tile of its scores at a time";
  let description = [{
    Made by `baton-select-attention`. Its loops are the dimensions of `out`, then
    one over so many `keys`, then one over the `depth` that a query shares with a
    key. `query_loop` and `feature_loop` are two of the first. The `inputs` are
    the queries, the keys, the values and whatever the scores need, and each is
    read through its own of the `maps`.

    The `score` region takes the f32 product of a query and a key, an element of
    each further input, and the counter of every loop. It yields the score. If it
    yields a second f32, which does not depend on the product, the score lies
    near that or below it, so a tile in which that is hugely negative is skipped.
    A query that sees no key gives NaN, or zero with `zero_if_blind`.

    `library` says the same as the region, for a GPU's library to try first.
  }];
  let arguments = (ins Index:$keys, Variadic<AnyShaped>:$inputs, AnyShaped:$out,
                       AffineMapArrayAttr:$maps, Baton_Dimension:$query_loop,
                       Baton_Dimension:$feature_loop,
                       ConfinedAttr<I64Attr, [IntPositive]>:$depth, UnitAttr:$zero_if_blind,
                       OptionalAttr<Baton_LibraryAttentionAttr>:$library);
  let regions = (region SizedRegion<1>:$score);
  let assemblyFormat = [{
    `keys` $keys `ins` `(` $inputs `:` type($inputs) `)` `into` $out attr-dict `:`
    type($out) (`->` type($result)^)? $score
  }];
  let extraClassDeclaration = [{
    MutableOperandRange getDpsInitsMutable() { return getOutMutable(); }
    int64_t getKeyLoop() { return getOut().getType().getRank(); }
    int64_t getDepthLoop() { return getKeyLoop() + 1; }
  }];
}

def Baton_ConvolutionOp : Baton_KernelOp<"convolution"> {
  let summary = "A convolution of images, for a GPU's library to try first";
  let description = [{
    Made by `baton-select-convolutions`. The `image` and `out` are batch x
    channels x height x width, and the `filter` is out's channels x a group's
    channels x height x width. They may be stored in any order, and a dimension
    may be missing or in neighbouring parts: `roles` has the number from 0 to 3
    of each dimension of each operand, or -1 for a size of 1. There are so many
    zeros of `padding` on each side.
  }];
  let arguments = (ins AnyShaped:$image, AnyShaped:$filter, AnyShaped:$out,
                       DenseI64ArrayAttr:$roles,
                       ConfinedAttr<DenseI64ArrayAttr, [DenseArrayCount<2>]>:$padding,
                       ConfinedAttr<DenseI64ArrayAttr, [DenseArrayCount<2>]>:$strides,
                       ConfinedAttr<DenseI64ArrayAttr, [DenseArrayCount<2>]>:$dilations);
  let assemblyFormat = [{
    $image `,` $filter `into` $out attr-dict `:` type($image) `,` type($filter) `,` type($out)
    (`->` type($result)^)?
  }];
  let extraClassDeclaration = [{
    MutableOperandRange getDpsInitsMutable() { return getOutMutable(); }
  }];
}

def Baton_KernelYieldOp : Baton_InternalOp<"yield", [
    Pure, Terminator, ReturnLike, ParentOneOf<["GemmOp", "TiledAttentionOp"]>]> {
  let summary = "Ends a prologue, an epilogue or a score";
  let arguments = (ins Variadic<AnyType>:$values);
  let assemblyFormat = "$values attr-dict `:` type($values)";
}

def Baton_AcrossOp : Baton_InternalOp<"across", [Pure, SameOperandsAndResultType]> {
  let summary = "Combines a value of a `linalg.generic`'s body over a whole row";
  let description = [{
    A row is the iterations that differ only in the last `loops` loops. All the
    loops of the op are parallel. Made by `baton-group-kernels`.
  }];
  let arguments = (ins Baton_Combiner:$combiner, AnyFloat:$term,
                       ConfinedAttr<I64Attr, [IntPositive]>:$loops);
  let results = (outs AnyFloat:$total);
  let assemblyFormat = "$combiner $term `loops` $loops attr-dict `:` type($total)";
  let hasVerifier = 1;
}

#endif // BATON_DIALECT_KERNELOPS_TD
