// The ops that users write.

#ifndef BATON_DIALECT_BATONOPS_TD
#define BATON_DIALECT_BATONOPS_TD

include "baton/Dialect/BatonBase.td"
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

#endif // BATON_DIALECT_BATONOPS_TD
