#pragma once

#include <array>
#include <cstddef>

namespace sluice {

// How often guessed experts have lately turned out to be needed, by their place in the guess and
// the size of the pass. Every guess is scored, read or not, so reading starts and stops by itself.
class PrefetchAccuracy {
 public:
  // A guess costs a product with the router, so poor ones are only sampled now and then.
  bool WorthPredicting(size_t rows);
  // Of the expert at `rank` of `count`. `presumed` is the answer while there is no record.
  bool WorthReading(size_t rows, size_t rank, size_t count, bool presumed) const;
  void Note(size_t rows, size_t rank, size_t count, bool needed);

 private:
  static constexpr size_t kPlaces = 16;

  struct Tally {
    float right = 0;
    float all = 0;

    bool good() const;
  };
  struct PassSize {
    std::array<Tally, kPlaces> places;
    size_t occasions = 0;
  };

  static size_t SizeClass(size_t rows);

  std::array<PassSize, 12> sizes_;
};

}  // namespace sluice
