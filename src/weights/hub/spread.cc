#include "weights/hub/spread.h"

#include <algorithm>
#include <map>
#include <numeric>

namespace sluice::hub {
namespace {

std::map<uint64_t, uint64_t> RoomByDevice(std::span<const Space> spaces) {
  std::map<uint64_t, uint64_t> room;
  for (const Space& space : spaces) {
    const uint64_t spare = std::min<uint64_t>(space.capacity_bytes / 100, 1'000'000'000);
    room[space.device] = space.free_bytes - std::min(spare, space.free_bytes);
  }
  return room;
}

}  // namespace

uint64_t UsableRoom(std::span<const Space> spaces) {
  uint64_t total = 0;
  for (const auto& [device, bytes] : RoomByDevice(spaces)) total += bytes;
  return total;
}

std::optional<std::vector<size_t>> Spread(std::span<const PendingFile> files,
                                          std::span<const Space> spaces) {
  const std::map<uint64_t, uint64_t> first_room = RoomByDevice(spaces);
  std::map<uint64_t, uint64_t> room = first_room;
  // The bytes already fetched move with their file, so they count as free room here.
  for (const PendingFile& file : files) {
    if (file.folder) room[spaces[*file.folder].device] += file.held_bytes;
  }
  std::vector<uint64_t> given(spaces.size());
  std::vector<size_t> order(files.size()), folders(files.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](size_t i) {
    return std::tuple(!files[i].movable, files[i].held_bytes, files[i].bytes);
  });
  for (const size_t i : order) {
    const PendingFile& file = files[i];
    const auto fits = [&](size_t folder) { return file.bytes <= room[spaces[folder].device]; };
    const auto fullness = [&](size_t folder) {
      const uint64_t device = spaces[folder].device;
      return static_cast<double>(given[folder] + file.bytes) *
             static_cast<double>(std::ranges::count(spaces, device, &Space::device)) /
             static_cast<double>(first_room.at(device) + 1);
    };
    std::vector<size_t> choices;
    if (file.folder && fits(*file.folder)) {
      choices.push_back(*file.folder);
    } else if (file.movable) {
      for (size_t folder = 0; folder < spaces.size(); ++folder) {
        if (fits(folder)) choices.push_back(folder);
      }
    }
    if (choices.empty()) return std::nullopt;
    const size_t best = std::ranges::min(choices, {}, fullness);
    room[spaces[best].device] -= file.bytes;
    given[best] += file.bytes;
    folders[i] = best;
  }
  return folders;
}

}  // namespace sluice::hub
