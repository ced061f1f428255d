// Brings every rank's captures into one safetensors file.

#include "CaptureFile.h"
#include "common/Json.h"
#include "hal/Collectives.h"
#include "io/Safetensors.h"

using namespace baton;

/// Wider elements come first, so that every tensor is aligned.
constexpr std::array<size_t, 4> kElementSizes = {8, 4, 2, 1};

static std::string describe(const std::vector<Captures::Capture> &captures) {
  Json list = Json::array();
  for (const auto &[name, region] : captures)
    list.push_back({{"name", name},
                    {"dtype", getDtypeName(region->type.element)},
                    {"element", region->type.element.bytes},
                    {"shape", region->type.shape},
                    {"bytes", region->type.getBytes()}});
  return toText(list);
}

static std::string makeHeader(const std::vector<std::string> &descriptions,
                              const std::filesystem::path &path) {
  std::vector<Json> ranks;
  std::map<std::string, int> writers;
  for (const std::string &text : descriptions)
    for (const Json &capture : ranks.emplace_back(Json::parse(text)))
      ++writers[capture.at("name")];
  Json header = Json::object();
  size_t end = 0;
  for (size_t element : kElementSizes)
    for (size_t rank = 0; rank < ranks.size(); ++rank)
      for (const Json &capture : ranks[rank]) {
        if (capture.at("element") != element)
          continue;
        std::string name = capture.at("name");
        if (writers[name] > 1)
          name += concat(".rank", rank);
        if (header.contains(name))
          throw Error(Status::RunFailure, path.string(),
                      ": two captures would be named \"", name,
                      "\"; rename one key");
        size_t begin =
            std::exchange(end, end + capture.at("bytes").get<size_t>());
        header[name] = {{"dtype", capture.at("dtype")},
                        {"shape", capture.at("shape")},
                        {"data_offsets", {begin, end}}};
      }
  std::string text = toText(header);
  text.resize((text.size() + 7) / 8 * 8, ' ');
  uint64_t length = text.size();
  return std::string(reinterpret_cast<const char *>(&length), sizeof length) +
         text;
}

void baton::writeCaptures(const Captures &captures, Transport &transport,
                          const std::filesystem::path &path,
                          OutputFiles &files) {
  Collectives group(transport);
  bool isFirst = transport.getRank() == 0;
  std::vector<Captures::Capture> own = captures.list();
  std::vector<std::string> descriptions = group.gather(describe(own));
  if (isFirst) {
    files.begin(path);
    files.append(makeHeader(descriptions, path));
  }
  std::string piece;
  for (size_t element : kElementSizes) {
    for (const auto &[name, region] : own) {
      size_t bytes =
          region->type.element.bytes == element ? region->type.getBytes() : 0;
      for (size_t done = 0; done < bytes; done += piece.size()) {
        piece.resize(std::min(bytes - done, kPieceBytes));
        captures.getFile().read(region->offset + done,
                                reinterpret_cast<std::byte *>(piece.data()),
                                piece.size());
        isFirst ? files.append(piece) : group.send(0, piece);
      }
    }
    if (!isFirst)
      group.send(0, "");
    for (int peer = 1; isFirst && peer < transport.getSize(); ++peer)
      while (!(piece = group.receive(peer)).empty())
        files.append(piece);
  }
}
