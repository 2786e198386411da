// Sluice as a library. Failures throw std::runtime_error, whose message names the cause and the
// remedy. Later versions only add to this header, so name the fields that you set.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace sluice {

struct RunnerOptions {
  // The memory budget of the whole process. If absent, it is the memory that is available.
  std::optional<uint64_t> memory_bytes;
  size_t threads = 0;   // With 0, there is one thread for each core.
  bool use_gpu = true;  // Use a GPU if there is one.
  // Where checksums, packed weights and the prefix cache are kept. If absent, ~/.cache/sluice is
  // used. If empty, nothing is written.
  std::optional<std::string> state_dir;
  std::function<void(const std::string&)> on_warning;
  // Larger images are scaled down to about this many tokens.
  std::optional<size_t> image_tokens = {};
  std::string chat_format = {};  // As --chat-format takes it. If empty, the chat template decides.
};

struct Turn {
  std::string role;  // "system", "user" or "assistant".
  std::string content;
  // The bytes of PNG, JPEG, WebP or GIF files. The images come before the content.
  std::vector<std::string> images = {};
};

// A sampling setting that is absent comes from the model's generation_config.json. If that has
// none, the temperature is 1, top_p is 0.95, and the others have no effect.
struct Generation {
  std::optional<size_t> max_tokens;        // If absent, the answer runs until the model stops.
  std::optional<double> temperature = {};  // 0 is greedy.
  std::optional<double> top_p = {};
  uint64_t seed = 0;
  std::string effort = "max";  // The reasoning effort: "none", "low", "high" or "max".
  // Called with the answer piece by piece, without the reasoning.
  std::function<void(std::string_view)> on_text;
  // Called with the logits of each position, from the prompt's first on.
  std::function<void(std::span<const float>)> on_logits;
  // Polled a few times a second. Returning true interrupts the answer.
  std::function<bool()> should_stop;
  std::optional<size_t> top_k = {};  // 0 keeps all tokens.
  std::optional<double> min_p = {};
  std::optional<double> repetition_penalty = {};
};

struct Completion {
  std::vector<int32_t> ids;
  std::string text, reasoning;
  std::string finish_reason;  // "stop", "length", "interrupted" or "error".
  std::string error;          // The message of an error that ended the answer after it had begun.
};

// One open model. One thread may use it at a time, and the callbacks come on that thread. A prefix
// that several calls share is computed once.
class __attribute__((visibility("default"))) Runner {
 public:
  // `model` is as on the command line. The weights are loaded by the first answer.
  explicit Runner(const std::string& model, const RunnerOptions& options = {});
  ~Runner();
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;

  Completion Chat(const std::vector<Turn>& turns, const Generation& generation = {});
  // Continues token ids without the chat format. It needs no tokenizer.
  Completion Continue(const std::vector<int32_t>& ids, const Generation& generation = {});
  std::vector<int32_t> Tokenize(std::string_view text) const;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace sluice
