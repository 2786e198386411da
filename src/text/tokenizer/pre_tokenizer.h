// The normalizer and pre-tokenizer of a tokenizer.json, which cut a text into pieces before
// merging. Any number of threads may call it at once.
#pragma once

#include <functional>
#include <memory>
#include <string_view>
#include <vector>

#include "base/json/field.h"

namespace sluice {

class PreTokenizer {
 public:
  using Sink = std::function<void(std::string_view piece)>;

  // `root` is the whole file. Throws kInput for what is not supported, naming the field.
  explicit PreTokenizer(const Field& root);
  ~PreTokenizer();

  // Calls `sink` with each piece of `text`, which must be valid UTF-8. A piece is valid only during
  // its call.
  void Split(std::string_view text, const Sink& sink) const;

 private:
  class Pattern;

  void AddStep(const Field& step);
  void SplitFrom(size_t step, std::string_view text, const Sink& sink) const;

  bool composes_ = false;  // Whether the text is normalized to NFC.
  bool byte_level_ = false;
  std::vector<std::unique_ptr<Pattern>> patterns_;
};

}  // namespace sluice
