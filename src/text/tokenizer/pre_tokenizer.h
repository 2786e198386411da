#pragma once

#include <functional>
#include <memory>
#include <string_view>
#include <vector>

#include "base/json/field.h"

namespace sluice {

// What a tokenizer.json does to a text before merging. Any number of threads may call it at once.
class PreTokenizer {
 public:
  using Sink = std::function<void(std::string_view piece)>;

  // Throws kInput for what is not supported, naming the field.
  explicit PreTokenizer(const Field& root);
  ~PreTokenizer();

  // The text is valid UTF-8. A piece lasts for its call.
  void Split(std::string_view text, const Sink& sink) const;

 private:
  class Pattern;

  void AddStep(const Field& step);
  void SplitFrom(size_t step, std::string_view text, const Sink& sink) const;

  bool composes_ = false;  // To NFC.
  bool byte_level_ = false;
  std::vector<std::unique_ptr<Pattern>> patterns_;
};

}  // namespace sluice
