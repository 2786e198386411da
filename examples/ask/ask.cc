// Usage: ask MODEL QUESTION

#include <iostream>

#include <sluice/sluice.h>

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "Usage: ask MODEL QUESTION\n";
    return 2;
  }
  try {
    sluice::Runner runner(argv[1]);
    const sluice::Completion answer =
        runner.Chat({{"user", argv[2]}},
                    {.max_tokens = 200,
                     .temperature = 0.6,
                     .effort = "none",
                     .on_text = [](std::string_view text) { std::cout << text << std::flush; }});
    std::cout << '\n';
    std::cerr << answer.error;
    return answer.error.empty() ? 0 : 1;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
