// The ops that users write.

#ifndef BATON_DIALECT_BATONOPS_TD
#define BATON_DIALECT_BATONOPS_TD

include "baton/Dialect/BatonAttrs.td"
include "mlir/Interfaces/InferTypeOpInterface.td"

class Baton_Op<string mnemonic, list<Trait> traits = []>
    : Op<Baton_Dialect, mnemonic, !listconcat([Baton_Ordered], traits)>;

def Baton_CutOp : Baton_Op<"cut", [AllTypesMatch<["value", "result"]>]> {
  let summary = "Ends a pipeline stage";
  let description = [{
    The identity on its operand. The ops before it belong to one stage and the
    ops after it to the next. Other values that are live here cross as well.

    With cuts, the number of stages defaults to their number plus one. Asking
    for fewer keeps the cuts that balance best, and asking for more adds cuts.
    A cut may stand in a called function, but not in a loop or a branch.
    `baton-partition` replaces it with a send and a receive.

    ```mlir
    %y = baton.cut %x : tensor<8x32xf32>
    ```
  }];
  let arguments = (ins AnyRankedTensor:$value);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = "$value attr-dict `:` type($value)";
}

def Baton_SendOp : Baton_Op<"send"> {
  let summary = "Starts sending a tensor to another stage";
  let description = [{
    The peer is `next`, `prev` or `stage N`; `next` and `prev` wrap around.
    The operand stays alive and unchanged until the send is complete, which is
    no earlier than when the matching receive has been posted.

    Written in functions marked `baton.stage`, or made by `baton-partition`.

    ```mlir
    %sent = baton.send %x to next : tensor<8x32xf32>
    ```
  }];
  let arguments = (ins AnyRankedTensor:$value, Baton_PeerKind:$peer,
                       OptionalAttr<I64Attr>:$stage);
  let results = (outs Baton_EmptyTicket:$ticket);
  let assemblyFormat = [{
    $value `to` custom<Peer>($peer, $stage) attr-dict `:` type($value)
  }];
  let hasVerifier = 1;
}

def Baton_RecvOp : Baton_Op<"recv"> {
  let summary = "Posts a receive of a tensor from another stage";
  let description = [{
    The type must be that of the matching send, and each `?` in it must follow
    from the shapes of the program's inputs.

    Written in functions marked `baton.stage`, or made by `baton-partition`.
    The compiler adds two internal clauses: `sizes(...)` gives the value of
    each `?`, and `prefetch` posts the receive one micro-batch early.

    ```mlir
    %ticket = baton.recv from prev : tensor<8x32xf32>
    ```
  }];
  let arguments = (ins Baton_PeerKind:$peer, OptionalAttr<I64Attr>:$stage,
                       Variadic<Index>:$sizes, UnitAttr:$prefetch);
  let results = (outs Baton_ValueTicket:$ticket);
  let assemblyFormat = [{
    `from` custom<Peer>($peer, $stage) (`sizes` `(` $sizes^ `)`)?
    (`prefetch` $prefetch^)? attr-dict `:` custom<Payload>(type($ticket))
  }];
  let extraClassDeclaration = [{
    RankedTensorType getPayload() { return getTicket().getType().getPayload(); }
  }];
  let hasVerifier = 1;
}

def Baton_WaitOp : Baton_Op<"wait", [InferTypeOpAdaptor]> {
  let summary = "Blocks until a transfer is complete";
  let description = [{
    Gives the ticket's tensor, if it has one. Waiting twice gives the same
    value.

    ```mlir
    %x = baton.wait %ticket : !baton.ticket<tensor<8x32xf32>>
    baton.wait %sent : !baton.ticket<>
    ```
  }];
  let arguments = (ins Baton_TicketType:$ticket);
  let results = (outs Optional<AnyRankedTensor>:$value);
  let assemblyFormat = "$ticket attr-dict `:` qualified(type($ticket))";
  let hasCanonicalizer = 1;
}

def Baton_YieldOp : Baton_Op<"yield", [
    RangedTypesMatchWith<"the results have the operands' types", "values",
                         "results", "::llvm::to_vector($_self)">]> {
  let summary = "Hands control to the next micro-batch of the chain";
  let description = [{
    The identity on its operands, and a barrier: it orders the ops that have
    effects, and its operands' producers before their users. It does nothing
    outside a chain, or unless its `schedule`, by default `"default"`, is the
    active one.

    ```mlir
    baton.yield()
    %y = baton.yield(%x) {schedule = "moe"} : tensor<8x32xf32>
    ```
  }];
  let arguments = (ins Variadic<AnyType>:$values, OptionalAttr<StrAttr>:$schedule);
  let results = (outs Variadic<AnyType>:$results);
  let assemblyFormat = "`(` $values `)` attr-dict (`:` type($values)^)?";
}

class Baton_CollectiveOp<string mnemonic, list<Trait> traits = []>
    : Baton_Op<mnemonic, traits> {
  let results = (outs Baton_ValueTicket:$ticket);
  let hasVerifier = 1;
}

def Baton_AllReduceOp : Baton_CollectiveOp<"all_reduce", [
    TypesMatchWith<"the ticket is for the operand's type", "value", "ticket",
      "::mlir::baton::TicketType::get($_self.getContext(), "
      "::llvm::dyn_cast<::mlir::RankedTensorType>($_self))">]> {
  let summary = "Gives every rank of the stage the sum, max or min of all";
  let description = [{
    ```mlir
    %ticket = baton.all_reduce sum %x : tensor<8x32xf32>
    ```
  }];
  let arguments = (ins Baton_Reduction:$reduction, AnyRankedTensor:$value);
  let assemblyFormat = "$reduction $value attr-dict `:` type($value)";
}

def Baton_AllGatherOp : Baton_CollectiveOp<"all_gather"> {
  let summary = "Gives every rank of the stage all operands, joined along `dim`";
  let description = [{
    ```mlir
    %ticket = baton.all_gather %x dim 1 : tensor<8x16xf32> -> tensor<8x32xf32>
    ```
  }];
  let arguments = (ins AnyRankedTensor:$value, Baton_Dimension:$dim);
  let assemblyFormat = [{
    $value `dim` $dim attr-dict `:` type($value) `->` custom<Payload>(type($ticket))
  }];
}

def Baton_ReduceScatterOp : Baton_CollectiveOp<"reduce_scatter"> {
  let summary = "Reduces over the stage's ranks, and gives each its part of `dim`";
  let description = [{
    ```mlir
    %ticket = baton.reduce_scatter sum %x dim 1 : tensor<8x32xf32> -> tensor<8x16xf32>
    ```
  }];
  let arguments = (ins Baton_Reduction:$reduction, AnyRankedTensor:$value,
                       Baton_Dimension:$dim);
  let assemblyFormat = [{
    $reduction $value `dim` $dim attr-dict `:` type($value) `->`
    custom<Payload>(type($ticket))
  }];
}

def Baton_AllToAllOp : Baton_CollectiveOp<"all_to_all"> {
  let summary = "Sends each rank of the stage its part of the operand";
  let description = [{
    The operand is cut along `split`, and the parts that arrive are joined along
    `concat`, in the order of the ranks.

    ```mlir
    %ticket = baton.all_to_all %x split 1 concat 2 : tensor<8x4x6xf32> -> tensor<8x2x12xf32>
    ```
  }];
  let arguments = (ins AnyRankedTensor:$value, Baton_Dimension:$split,
                       Baton_Dimension:$concat);
  let assemblyFormat = [{
    $value `split` $split `concat` $concat attr-dict `:` type($value) `->`
    custom<Payload>(type($ticket))
  }];
}

def Baton_OffloadOp : Baton_Op<"offload"> {
  let summary = "Starts copying tensors to the host, each under its key";
  let description = [{
    A key has one type, and belongs to one rank and micro-batch. Its latest
    offload wins. The copies go to a bounded pool of pinned memory, and
    `baton-run --captures` saves them. Keys that start with `baton.` are the
    compiler's.

    ```mlir
    %done = baton.offload ["k", "v"] %k, %v : tensor<8x32xf32>, tensor<8x32xf32>
    ```
  }];
  let arguments = (ins StrArrayAttr:$keys, Variadic<AnyRankedTensor>:$values);
  let results = (outs Baton_EmptyTicket:$ticket);
  let assemblyFormat = "$keys $values attr-dict (`:` type($values)^)?";
  let hasVerifier = 1;
}

def Baton_ReloadOp : Baton_Op<"reload"> {
  let summary = "Starts copying back what was offloaded under a key";
  let description = [{
    An offload of the key must come before it, in the same stage. The copy starts
    once that offload is complete.

    ```mlir
    %ticket = baton.reload "k" : tensor<8x32xf32>
    ```
  }];
  let arguments = (ins StrAttr:$key);
  let results = (outs Baton_ValueTicket:$ticket);
  let assemblyFormat = "$key attr-dict `:` custom<Payload>(type($ticket))";
}

#endif // BATON_DIALECT_BATONOPS_TD
