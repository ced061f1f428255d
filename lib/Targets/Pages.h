// What the kernels of paged attention have in common on every device.

#ifndef BATON_LIB_TARGETS_PAGES_H
#define BATON_LIB_TARGETS_PAGES_H

#include "KernelBuilder.h"
#include "baton/Dialect/ExtOps.h"

namespace mlir::baton {

/// Marks the copy of the op whose kernel checks the table and stores the keys
/// and values. All are stored before the other kernel reads any.
constexpr StringLiteral kStoresPages = "stores";

/// A head of a page has its keys as features x slots, and then its values as
/// slots x features. So neighbours in memory are what a product has side by
/// side.
class Pages {
public:
  struct Token {
    Value row, column;
    /// Negative for padding.
    Value position;
    Value start;
  };

  Pages(KernelBuilder &builder, ext::PagedAttentionOp op);

  Value countRows() { return b.getSize(op.getOutput(), 0); }
  Value countColumns() { return b.getSize(op.getOutput(), 1); }
  Token getToken(Value row, Value column);
  Value getFirstVisible(Value position);

  /// Where a head's keys start in `getElements`. The `page` counts within the
  /// sequence. Whatever the table holds, the result lies within the pages.
  Value locate(const Token &token, Value page, Value head);
  Value getElements() { return b.flatten(op.getPages()).elements; }

  /// Fails the run unless every page that the token sees exists.
  void check(const Token &token);
  /// Stores one feature of the token's key, or else of its value.
  void store(const Token &token, Value head, bool isKey, Value feature,
             Value place);

  /// Of an f32, or of a vector of them.
  Value finishScore(Value product);
  Value convert(Value value, Type element);

  int64_t heads, sharedHeads, depth, features;

private:
  Value readIndex(Value buffer, ValueRange at);

  KernelBuilder &b;
  ext::PagedAttentionOp op;
};

} // namespace mlir::baton

#endif // BATON_LIB_TARGETS_PAGES_H
