#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// Sluice as a library. Failures throw std::runtime_error, whose message names the cause and the
// remedy. Later versions only add to this header, so name the fields that you set.
namespace sluice {

struct RunnerOptions {
  std::optional<uint64_t> memory_bytes;  // For the whole process. Absent: what is available.
  size_t threads = 0;                    // 0: one for each core.
  bool use_gpu = true;                   // If there is one.
  std::optional<std::string> state_dir;  // Absent: ~/.cache/sluice. Empty: nothing is written.
  std::function<void(const std::string&)> on_warning;
  std::optional<size_t> image_tokens = {};  // Larger images are scaled down to about so many.
  std::string chat_format = {};  // As --chat-format takes it. If empty, the chat template decides.
};

struct Turn {
  std::string role;  // "system", "user" or "assistant".
  std::string content;
  std::vector<std::string> images = {};  // The bytes of PNG, JPEG or WebP files. They come first.
};

// A sampling setting that is absent comes from the model's generation_config.json. If that has
// none, the temperature is 1, top_p is 0.95, and the others have no effect.
struct Generation {
  std::optional<size_t> max_tokens;        // Absent: until the model stops.
  std::optional<double> temperature = {};  // 0 is greedy.
  std::optional<double> top_p = {};
  uint64_t seed = 0;
  std::string effort = "max";  // Of reasoning: "none", "low", "high" or "max".
  // The answer, piece by piece, without the reasoning.
  std::function<void(std::string_view)> on_text;
  // Each position's, from the prompt's first on.
  std::function<void(std::span<const float>)> on_logits;
  // Asked a few times a second.
  std::function<bool()> should_stop;
  std::optional<size_t> top_k = {};  // 0 keeps all tokens.
  std::optional<double> min_p = {};
  std::optional<double> repetition_penalty = {};
};

struct Completion {
  std::vector<int32_t> ids;
  std::string text, reasoning;
  std::string finish_reason;  // "stop", "length", "interrupted" or "error".
  std::string error;          // What ended an answer that had begun.
};

// One model. One thread may use it at a time, and the callbacks come on that thread. What calls
// have in common at their beginning is computed once.
class __attribute__((visibility("default"))) Runner {
 public:
  // `model` is as on the command line. The weights are loaded by the first answer.
  explicit Runner(const std::string& model, const RunnerOptions& options = {});
  ~Runner();
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;

  Completion Chat(const std::vector<Turn>& turns, const Generation& generation = {});
  // Without the chat format. It needs no tokenizer.
  Completion Continue(const std::vector<int32_t>& ids, const Generation& generation = {});
  std::vector<int32_t> Tokenize(std::string_view text) const;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace sluice
