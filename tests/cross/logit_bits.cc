// Usage: logit_bits MODEL exact|int8 ID...
// Writes the logits of a prompt and 8 greedy tokens. It needs only the engine, which is quicker to
// build for another processor than the whole program.

#include <cstdio>

#include "engine/session.h"

int main(int argc, char** argv) {
  using namespace sluice;
  SLUICE_CHECK(argc > 3);
  try {
    const SpineForm spine =
        argv[2] == std::string_view("int8") ? SpineForm::kInt8 : SpineForm::kExact;
    Engine engine(argv[1], {.device = "cpu", .spine = spine});
    Request request = {.max_tokens = 8, .sampling = {.temperature = 0}};
    for (int i = 3; i < argc; ++i) request.prompt.push_back(std::stoi(argv[i]));
    request.on_logits = [](size_t, std::span<const float> row) {
      std::fwrite(row.data(), sizeof(float), row.size(), stdout);
    };
    std::fprintf(stderr, "%s\n", engine.backend().info().description.c_str());
    return Session(engine).Generate(request).error ? 1 : 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
