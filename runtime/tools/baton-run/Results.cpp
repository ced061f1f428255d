// Brings what the ranks made to rank 0, which writes it.

#include "Results.h"
#include "CaptureFile.h"
#include "Forecast.h"
#include "OutputPaths.h"
#include "common/Json.h"
#include "common/MappedFile.h"
#include "hal/Collectives.h"
#include "io/Npy.h"

#include <algorithm>
#include <cmath>
#include <iostream>
#include <numeric>

using namespace baton;

using Sink = std::function<void(std::string_view)>;

void baton::print(std::string_view text) {
  if (!(std::cout << text).flush())
    throw Error(Status::RunFailure,
                "cannot write to standard output: ", describeErrno());
}

static void serialise(Tensor tensor, bool isComplex, const Sink &sink) {
  // The .npy format has no bf16, and no 8-bit floats.
  if (tensor.type.element.kind > ElementType::Kind::Float)
    tensor = conform(tensor, {ElementType(), tensor.type.shape}, "");
  sink(makeNpyHeader(tensor.type, isComplex));
  std::string_view bytes(reinterpret_cast<const char *>(tensor.data.get()),
                         tensor.type.getBytes());
  for (size_t offset = 0; offset < bytes.size(); offset += kPieceBytes)
    sink(bytes.substr(offset, kPieceBytes));
}

static std::string summarise(size_t index, const Tensor &tensor) {
  size_t count = tensor.type.getElements();
  std::string text = concat("output ", index, ": ", tensor.type.getName());
  double least = INFINITY;
  double most = -INFINITY;
  double sum = 0;
  for (size_t i = 0; i < count; ++i) {
    double value = tensor.getNumber(i);
    least = std::min(least, value);
    most = std::max(most, value);
    sum += value;
    if (i < 4)
      text += concat(i == 0 ? "  [" : ", ", value);
  }
  if (count > 0)
    text += concat(count > 4 ? ", ...]" : "]", "  min ", least, "  max ", most,
                   "  mean ", sum / static_cast<double>(count));
  return text + "\n";
}

static std::string makeReport(const Transport &transport,
                              const Manifest &manifest,
                              const Measurements &measurements,
                              const std::vector<std::string> &peakBytes) {
  Json peaks = Json::array();
  Json pools = Json::array();
  for (const std::string &pair : peakBytes) {
    peaks.push_back(std::stoull(pair));
    pools.push_back(std::stoull(pair.substr(pair.find(' '))));
  }
  return toText(
             {{"ranks", transport.getSize()},
              {"microbatches", measurements.microbatches},
              {"device", manifest.device},
              {"variant",
               measurements.variant ? Json(*measurements.variant) : Json()},
              {"transport", transport.getName()},
              {"threads", measurements.threads},
              {"compile_seconds", measurements.compile.seconds},
              {"cache",
               {{"hits", measurements.compile.cacheHits},
                {"misses", measurements.compile.cacheMisses}}},
              {"load_seconds", measurements.loadSeconds},
              {"batches", measurements.batches},
              {"predicted_seconds", measurements.predictedSeconds
                                        ? Json(*measurements.predictedSeconds)
                                        : Json()},
              {"run_seconds", measurements.runSeconds},
              {"peak_device_bytes", peaks},
              {"peak_offloaded_bytes", pools}},
             2) +
         "\n";
}

/// The first rank of the stage gets the whole of a sharded output.
static Tensor joinShards(Transport &transport, int width, size_t output,
                         size_t dim, const Tensor &part) {
  Collectives group(transport);
  int index = transport.getRank() % width;
  int first = transport.getRank() - index;
  if (index > 0) {
    group.send(first, part.type.getName());
    group.send(first, {reinterpret_cast<const char *>(part.data.get()),
                       part.type.getBytes()});
    return part;
  }
  Tensor whole = Tensor::allocate(getWholeType(part.type, dim, width));
  putShard(whole, dim, 0, width, part.data.get());
  while (++index < width) {
    if (std::string type = group.receive(first + index);
        type != part.type.getName())
      throw Error(Status::RunFailure, "the shards of output ", output,
                  " cannot be joined: rank ", first, " has a ",
                  part.type.getName(), " and rank ", first + index, " a ",
                  type);
    putShard(whole, dim, index, width,
             reinterpret_cast<const std::byte *>(
                 group.receive(first + index).data()));
  }
  return whole;
}

/// Rank 0 adds one batch's outputs to `files`, or without --output returns
/// their summaries.
static std::string
deliverOutputs(const Manifest &manifest, Transport &transport,
               const std::function<Tensor(size_t)> &getOutput,
               const Options &options, size_t batch, OutputFiles &files) {
  Collectives group(transport);
  int width = manifest.width;
  const auto &ownResults = manifest.stages[transport.getRank() / width].results;
  std::vector<Tensor> outputs(manifest.outputs.size());
  for (const Manifest::Port &result : ownResults) {
    Tensor &output = outputs[result.index] = getOutput(result.index);
    if (result.shard && width > 1)
      output =
          joinShards(transport, width, result.index, *result.shard, output);
  }
  auto produce = [&](size_t output, const Sink &sink) {
    if (options.output.empty())
      sink(summarise(output, outputs[output]));
    else
      serialise(outputs[output], manifest.complexOutputs.contains(output),
                sink);
  };
  if (transport.getRank() % width != 0)
    return "";
  if (transport.getRank() != 0) {
    for (const Manifest::Port &result : ownResults) {
      produce(result.index,
              [&](std::string_view piece) { group.send(0, piece); });
      group.send(0, "");
    }
    return "";
  }

  std::vector<std::string> summaries(manifest.outputs.size());
  for (int owner = 0; owner < transport.getSize(); owner += width) {
    for (const Manifest::Port &result :
         manifest.stages[owner / width].results) {
      Sink sink = [&](std::string_view piece) {
        summaries[result.index] += piece;
      };
      if (!options.output.empty()) {
        files.begin(getOutputPath(options, batch, result.index));
        sink = [&](std::string_view piece) { files.append(piece); };
      }
      if (owner == 0)
        produce(result.index, sink);
      else
        for (std::string piece; !(piece = group.receive(owner)).empty();)
          sink(piece);
    }
  }
  return std::accumulate(summaries.begin(), summaries.end(), std::string());
}

void baton::deliverResults(const Options &options, const Manifest &manifest,
                           Transport &transport, Rank &rank,
                           const Measurements &measurements,
                           const Measurements::OfRank &own) {
  Collectives group(transport);
  OutputFiles files;
  if (const Captures *captures = rank.getOffloader().getCaptures())
    writeCaptures(*captures, transport, options.captures, files);
  std::vector<std::string> events = group.gather(own.traceEvents);
  std::vector<std::string> peaks = group.gather(
      concat(rank.getPeakBytes(), ' ', rank.getOffloader().getPeakBytes()));
  std::string summary;
  for (size_t batch = 0; batch < measurements.batches; ++batch) {
    if (options.streams && options.output.empty())
      summary += concat("batch ", batch, "\n");
    auto getOutput = [&](size_t output) {
      return options.streams ? own.streamed->get(batch, output)
                             : rank.getOutput(output);
    };
    summary +=
        deliverOutputs(manifest, transport, getOutput, options, batch, files);
  }
  if (transport.getRank() != 0)
    return;
  if (!options.timeline.empty()) {
    files.begin(options.timeline);
    files.append(drawTrace(events, options));
  }
  if (!options.trace.empty()) {
    files.begin(options.trace);
    for (const std::string &part : events) {
      files.append(&part == events.data() ? "{\"traceEvents\": [\n" : ",\n");
      files.append(part);
    }
    files.append("\n]}\n");
  }
  if (!options.report.empty()) {
    files.begin(options.report);
    files.append(makeReport(transport, manifest, measurements, peaks));
  }
  if (options.repeat && options.output.empty()) {
    std::vector<double> seconds = measurements.runSeconds;
    std::ranges::sort(seconds);
    summary +=
        concat(seconds.size(), " runs: median ", seconds[seconds.size() / 2],
               " s, from ", seconds.front(), " to ", seconds.back(), "\n");
  }
  print(summary);
  files.commit();
  warnOfOtherOutputs(options, measurements.batches, manifest.outputs.size());
}
