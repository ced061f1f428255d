// A file without a name, which is gone however the process ends.

#include "common/ScratchFile.h"
#include "common/Error.h"
#include "common/MappedFile.h"

#include <fcntl.h>
#include <unistd.h>

using namespace baton;

std::filesystem::path ScratchFile::getDefaultDirectory() {
  if (const char *chosen = std::getenv("TMPDIR"); chosen && *chosen)
    return chosen;
  return access("/var/tmp", W_OK) == 0 ? "/var/tmp" : "/tmp";
}

ScratchFile::ScratchFile(const std::filesystem::path &directory,
                         std::string_view purpose)
    : complaint(concat(directory.string(), ": cannot keep ", purpose,
                       " in this directory: ")) {
  std::string name = directory / ".baton-XXXXXX";
  descriptor = mkostemp(name.data(), O_CLOEXEC);
  if (descriptor < 0)
    throw Error(Status::RunFailure, complaint, describeErrno());
  unlink(name.c_str());
}

ScratchFile::~ScratchFile() { close(descriptor); }

void ScratchFile::transfer(size_t bytes, auto step) const {
  for (size_t done = 0; done < bytes;) {
    ssize_t count = step(done);
    if (count == 0 || (count < 0 && errno != EINTR))
      throw Error(Status::RunFailure, complaint,
                  count == 0 ? "the file has been cut short" : describeErrno());
    done += std::max<ssize_t>(count, 0);
  }
}

void ScratchFile::write(size_t offset, const std::byte *data,
                        size_t bytes) const {
  transfer(bytes, [&](size_t done) {
    return pwrite(descriptor, data + done, bytes - done,
                  static_cast<off_t>(offset + done));
  });
}

void ScratchFile::read(size_t offset, std::byte *data, size_t bytes) const {
  transfer(bytes, [&](size_t done) {
    return pread(descriptor, data + done, bytes - done,
                 static_cast<off_t>(offset + done));
  });
}
