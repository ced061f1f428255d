// Joins the micro-batches of a rank's offloaded keys, on disk.

#include "exec/Captures.h"
#include "common/Error.h"
#include "exec/RowLayout.h"

using namespace baton;

static Error cannotJoin(const Manifest::Key &key) {
  return Error(Status::RunFailure, "the micro-batches do not all offload \"",
               key.name,
               "\" with one shape, so its captures cannot be joined; use one "
               "micro-batch");
}

void Captures::beginRun(int64_t rows, int64_t count) {
  batch = rows;
  microbatches = count;
  regions.clear();
  end = 0;
}

std::optional<Captures::Place> Captures::place(size_t index, const Shape &sizes,
                                               int64_t firstRow, int64_t rows) {
  const Manifest::Key &key = manifest.keys[index];
  // Without the batch, a key is the same in every micro-batch.
  if (!key.isCaptured || (!key.batch && firstRow > 0))
    return std::nullopt;
  TensorType whole{key.type.element, sizes};
  bool isSplit = key.batch && batch > 0;
  if (isSplit) {
    int64_t &size = whole.shape[key.batch->dim];
    if (size % rows != 0)
      throw cannotJoin(key);
    size = size / rows * batch;
  }
  auto [entry, isNew] =
      regions.try_emplace({index, whole.shape}, Region{whole, end});
  end += isNew ? whole.getBytes() : 0;
  Region &region = entry->second;
  if (!isSplit)
    return Place{&region, region.offset, 1, whole.getBytes(), 0};
  RowLayout layout(whole, *key.batch, batch);
  return Place{&region, region.offset + firstRow * layout.rowBytes, layout.runs,
               rows * layout.rowBytes, batch * layout.rowBytes};
}

void Captures::write(const Place &place, const std::byte *data) const {
  for (size_t run = 0; run < place.runs; ++run)
    file.write(place.offset + run * place.stride, data + run * place.runBytes,
               place.runBytes);
}

std::vector<Captures::Capture> Captures::list() const {
  std::vector<Capture> captures;
  for (const auto &[id, region] : regions) {
    const Manifest::Key &key = manifest.keys[id.first];
    if (region.writers == 0)
      continue;
    if (key.batch && region.writers != microbatches)
      throw cannotJoin(key);
    captures.push_back({key.name, &region});
  }
  return captures;
}
