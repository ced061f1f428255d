// The attributes through which passes describe a program to each other.

#ifndef BATON_DIALECT_BATONATTRS_TD
#define BATON_DIALECT_BATONATTRS_TD

include "baton/Dialect/BatonBase.td"

class Baton_Attr<string name, string keyword> : AttrDef<Baton_Dialect, name> {
  let mnemonic = keyword;
  let assemblyFormat = "`<` struct(params) `>`";
}

// `read` gives null for null, and for anything that is neither this attribute
// nor a valid one in the spelling of the first release.
class Baton_RespeltAttr<string name, string keyword> : Baton_Attr<name, keyword> {
  let extraClassDeclaration = "static " # name # "Attr read(Attribute value);";
}

class Baton_Range<int least, string most, string words>
    : Type<CPred<"$_self >= " # least # " && $_self <= " # most>, words, "int64_t">;
def Baton_Natural : Baton_Range<0, "INT64_MAX", "0 or more">;
def Baton_Positive : Baton_Range<1, "INT64_MAX", "1 or more">;
def Baton_MeshSize : Baton_Range<1, "4096", "from 1 to 4096">;

def Baton_MeshAttr : Baton_RespeltAttr<"Mesh", "mesh"> {
  let summary = "The module's `baton.mesh`: its stages, and the ranks of each";
  let description = [{
    `baton.mesh = {stages = 2, width = 1}` means the same as
    `baton.mesh = #baton.mesh<stages = 2, width = 1>`, which passes write.
  }];
  let parameters = (ins Baton_MeshSize:$stages, Baton_MeshSize:$width);
}

def Baton_EqualSizeAttr : Baton_RespeltAttr<"EqualSize", "equal_size"> {
  let summary = "Internal: a size of an input that must equal an earlier one";
  let parameters = (ins Baton_Natural:$input, Baton_Natural:$dim,
                        Baton_Natural:$other_input, Baton_Natural:$other_dim);
}

def Baton_MicrobatchesAttr : Baton_RespeltAttr<"Microbatches", "microbatches"> {
  let summary = "Internal: how many micro-batches there are, and where the batch is";
  let parameters = (ins Baton_Positive:$count, Baton_Natural:$input, Baton_Natural:$dim);
}

def Baton_PacingAttr : Baton_RespeltAttr<"Pacing", "pacing"> {
  let summary = "Internal: how ranks take their micro-batches";
  let description = [{
    `chain` micro-batches take turns on a stage that yields, and the next
    `prefetch` have their receives posted. With `overlaps`, transfers may end
    behind later compute. With `member_streams`, each member of a chain has its
    own stream on a GPU.
  }];
  let parameters = (ins Baton_Range<1, "1024", "from 1 to 1024">:$chain,
                        Baton_Range<0, "1024", "from 0 to 1024">:$prefetch,
                        "bool":$overlaps, "bool":$member_streams);
}

def Baton_BatchAttr : Baton_RespeltAttr<"Batch", "batch"> {
  let summary = "Internal: dimension `dim` is `outer` times the batch times the rest";
  let parameters = (ins Baton_Natural:$dim, Baton_Positive:$outer);
}

def Baton_RowsAttr : Baton_RespeltAttr<"Rows", "rows"> {
  let summary = "Internal: an argument is its weight's rows from `first`, of `total`";
  let parameters = (ins Baton_Natural:$first, Baton_Natural:$total);
}

def Baton_PartAttr : Baton_Attr<"Part", "part"> {
  let summary = "Internal: an argument is one rank's part of its weight";
  let description = [{
    Dimension `dim` of the weight is `outer` stretches of `extent` elements. In each,
    the ranks of a stage take `each` in turn, of the `used` ones from the `first`
    on. Beyond those, the last is repeated.
  }];
  let parameters = (ins Baton_Natural:$dim, Baton_Positive:$outer, Baton_Positive:$extent,
                        Baton_Natural:$first, Baton_Positive:$used, Baton_Positive:$each);
}

def Baton_StreamedAttr : Baton_RespeltAttr<"Streamed", "streamed"> {
  let summary = "Internal: a weight is fetched with `group`, to `offset` in the window";
  let parameters = (ins Baton_Natural:$group, Baton_Natural:$offset);
}

def Baton_ResultAttr : Baton_RespeltAttr<"Result", "result"> {
  let summary = "Internal: a result of a function that now writes it to a buffer";
  let parameters = (ins "::mlir::RankedTensorType":$tensor,
                        OptionalParameter<"std::optional<int64_t>">:$output,
                        OptionalParameter<"BatchAttr">:$batch,
                        OptionalParameter<"std::optional<int64_t>">:$shard);
  let genVerifyDecl = 1;
}

def Baton_StateAttr : Baton_Attr<"State", "state"> {
  let summary = "Internal: an argument is the mutable global `name`";
  let description = [{
    It starts as the `weight` of that name in the artefact, or with `fill` in
    every element, or else with any contents.
  }];
  let parameters = (ins "::mlir::StringAttr":$name, OptionalParameter<"::mlir::StringAttr">:$weight,
                        OptionalParameter<"::mlir::TypedAttr">:$fill);
}

def Baton_DecoderAttr : Baton_Attr<"Decoder", "decoder"> {
  let summary = "Internal: the program is one step of a generator";
  let description = [{
    Each table of pages, which is an input, serves the layers with one of the
    `windows`, where 0 means none. Each of those layers has so many `pages`. A
    step has at most `step_tokens` tokens, of one sequence unless it is `batched`.
  }];
  let parameters = (ins Baton_Positive:$vocabulary, Baton_Positive:$max_length,
                        Baton_Positive:$max_sequences, Baton_Positive:$step_tokens, "bool":$batched,
                        "::mlir::DenseI64ArrayAttr":$windows, "::mlir::DenseI64ArrayAttr":$pages,
                        "::mlir::DenseI64ArrayAttr":$end_tokens);
}

def Baton_Amount : DefaultValuedParameter<"int64_t", "0">;

def Baton_EncodingAttr : Baton_Attr<"Encoding", "encoding"> {
  let summary = "Internal: how a packed weight is stored";
  let description = [{
    A word holds `per_word` levels of the type `level`, which are neighbours along
    the depth, with the first in the lowest bits. Levels of 4 bits are unsigned.
    Without a `group`, a weight is its level. Otherwise so many neighbours share
    a scale and, with `offsets`, an offset: a weight is
    `(level - zero) * scale + offset`, rounded to the type `rounded` if there is one.
    If the scales are `indexed`, a tensor says for each step which scale it takes.
    If the weight is only `approximate`, its other factor may be rounded to 16 bits.
  }];
  let parameters = (ins "::mlir::Type":$level, Baton_Positive:$per_word, Baton_Amount:$group,
                        Baton_Amount:$zero, DefaultValuedParameter<"bool", "false">:$offsets,
                        DefaultValuedParameter<"bool", "false">:$indexed,
                        DefaultValuedParameter<"bool", "false">:$approximate,
                        OptionalParameter<"::mlir::Type">:$rounded);
  let extraClassDeclaration = "::mlir::Type getWordType() const;";
  let genVerifyDecl = 1;
}

def Baton_LibraryProductAttr : Baton_Attr<"LibraryProduct", "library_product"> {
  let summary = "Internal: what a GPU's library does beside a product";
  let description = [{
    It adds a `bias` for each column and then an `addend` for each element,
    applies `relu` or the tanh form of `gelu`, and rounds once. With
    `transposed_lhs`, `lhs` is B x K x M.
  }];
  let parameters = (ins DefaultValuedParameter<"bool", "false">:$transposed_lhs,
                        DefaultValuedParameter<"bool", "false">:$bias,
                        DefaultValuedParameter<"bool", "false">:$addend,
                        DefaultValuedParameter<"bool", "false">:$relu,
                        DefaultValuedParameter<"bool", "false">:$gelu);
}

def Baton_LibraryAttentionAttr : Baton_Attr<"LibraryAttention", "library_attention"> {
  let summary = "Internal: attention as a GPU's library describes it";
  let description = [{
    A score is the product times `scale`, plus the fourth input if there is one.
    If it is `causal`, a query sees the keys up to its own position. The loops
    over the batch and the heads are -1 where there is none. A `group` of heads
    shares its keys and values.
  }];
  let parameters = (ins "::mlir::FloatAttr":$scale, "bool":$causal, "int64_t":$batch_loop,
                        "int64_t":$head_loop, Baton_Positive:$group);
}

def Baton_WindowsAttr : Baton_Attr<"Windows", "windows"> {
  let summary = "Internal: where a matrix lies in a flat tensor";
  let description = [{
    The rows of all the batch are counted by loops of the sizes `rows`, of which
    the first is not used. A row has runs of `run` neighbouring elements, which
    loops of the sizes `runs` count. Each loop has a stride.
  }];
  let parameters = (ins "::mlir::DenseI64ArrayAttr":$rows, "::mlir::DenseI64ArrayAttr":$row_strides,
                        "::mlir::DenseI64ArrayAttr":$runs, "::mlir::DenseI64ArrayAttr":$run_strides,
                        Baton_Positive:$run);
  let genVerifyDecl = 1;
}

def Baton_WorkAttr : Baton_Attr<"Work", "work"> {
  let summary = "Internal: a stretch of a stage's compute, a transfer, a wait or a yield";
  let parameters = (ins EnumParameter<Baton_WorkKind>:$kind, Baton_Amount:$transfer,
                        Baton_Amount:$bytes, Baton_Amount:$weight_flops,
                        Baton_Amount:$other_flops, Baton_Amount:$weight_bytes,
                        Baton_Amount:$launches);
  let assemblyFormat = [{
    `<` $kind (`,` struct($transfer, $bytes, $weight_flops, $other_flops, $weight_bytes,
                          $launches)^)? `>`
  }];
}

def Baton_StageWorkAttr : Baton_Attr<"StageWork", "stage_work"> {
  let summary = "Internal: what one stage does for a whole batch, and the memory that it takes";
  let parameters = (ins "bool":$yields, Baton_Natural:$fetch_bytes, Baton_Natural:$weight_bytes,
                        Baton_Natural:$working_bytes, Baton_Natural:$fixed_bytes,
                        OptionalArrayRefParameter<"WorkAttr">:$steps);
  let assemblyFormat = [{
    `<` struct($yields, $fetch_bytes, $weight_bytes, $working_bytes, $fixed_bytes)
    (`:` $steps^)? `>`
  }];
}

def Baton_WorkloadAttr : Baton_Attr<"Workload", "workload"> {
  let summary = "Internal: the work of every stage, from which a run's time is predicted";
  let parameters = (ins Baton_Natural:$transfers, Baton_MeshSize:$width,
                        Baton_Positive:$assumed_size, "bool":$on_gpu,
                        Baton_Amount:$moved_bytes, ArrayRefParameter<"StageWorkAttr">:$stages);
  let assemblyFormat = [{
    `<` struct($transfers, $width, $assumed_size, $on_gpu, $moved_bytes) `:` $stages `>`
  }];
  let genVerifyDecl = 1;
}

#endif // BATON_DIALECT_BATONATTRS_TD
