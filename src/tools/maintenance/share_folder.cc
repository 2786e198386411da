#include "tools/maintenance/share_folder.h"

#include "os/paths.h"
#include "weights/drives/read_job.h"
#include "weights/integrity/scan.h"

namespace sluice {

namespace fs = std::filesystem;

bool DriveIsPresent(Storage& storage, const Placement::Folder& folder) {
  try {
    return storage.SpaceAt(folder.path).mount == folder.mount;
  } catch (const Error&) {
    return false;
  }
}

std::vector<fs::path> FilesOfShare(const StateDir& state, const fs::path& named) {
  std::vector<fs::path> paths = ListFolder(state.ShareFolder(named));
  std::erase_if(paths, [](const fs::path& path) {
    const std::string suffix = path.extension().string();
    return suffix != StateDir::kShareSuffix && suffix != kStagedSuffix && suffix != kProbeSuffix;
  });
  return paths;
}

std::optional<ShareFile> OpenPlannedShare(const ModelFiles& files, const Placement::Folder& folder,
                                          const Source& source) {
  if (source.sums.empty()) return std::nullopt;
  try {
    std::shared_ptr<const File> file =
        files.storage.Open(files.state.SharePath(folder.path, source));
    std::optional<ShareMap> map = file ? ReadShareHeader(*file, source) : std::nullopt;
    if (!map || map->cut() != folder.CutOf(source)) return std::nullopt;
    return ShareFile{nullptr, std::move(file), std::move(*map)};
  } catch (const Error&) {
    return std::nullopt;
  }
}

void WriteShares(const ModelFiles& files, const Source& source,
                 std::span<const Placement::Folder* const> folders, Work& work) {
  std::vector<std::pair<ShareMap, std::unique_ptr<StagedFile>>> shares;
  for (const Placement::Folder* folder : folders) {
    const fs::path path = files.state.SharePath(folder->path, source);
    shares.emplace_back(ShareMap(source.chunks, folder->CutOf(source)), files.storage.Stage(path));
  }
  const auto write = [&](size_t number, size_t chunk, std::span<const std::byte> bytes) {
    const Stripe& stripe = source.chunks.stripes()[number];
    for (const auto& [map, file] : shares) {
      if ((map[number].chunks & ChunkRun(chunk, 1)) == 0) continue;
      const uint64_t offset = map[number].OffsetOf(stripe, chunk);
      file->Write(offset, bytes);
      // A short chunk is padded with zeros, since every chunk of a stripe takes the same space in a
      // share.
      if (bytes.size() == stripe.chunk_bytes) continue;
      file->Write(offset + bytes.size(), std::vector<std::byte>(stripe.chunk_bytes - bytes.size()));
    }
  };
  const std::optional<ScanResult> scan = Scan(source, {.on_chunk = write}, work);
  if (!scan) return;
  if (const auto bad = DifferingChunks(source, source.sums, scan->sums); !bad.empty())
    Fail(ErrorKind::kIo, "{} Run `sluice verify`.", ChecksumFault(*source.file, bad.front()));
  for (const auto& [map, file] : shares) {
    const std::string header = EncodeShareHeader(source, map.cut());
    file->Write(0, std::as_bytes(std::span(header)));
    file->Commit();
  }
}

}  // namespace sluice
