#pragma once

#include <map>
#include <string>
#include <thread>

namespace sluice::test {

// The least of the Hub's API that `pull` needs, served on a loopback port within the test's
// process.
class LoopbackHub {
 public:
  using Files = std::map<std::string, std::string>;  // Contents by name.

  // Serves each repository at one commit, and sets HF_ENDPOINT to itself.
  explicit LoopbackHub(std::map<std::string, Files> repositories);
  ~LoopbackHub();
  LoopbackHub(const LoopbackHub&) = delete;
  LoopbackHub& operator=(const LoopbackHub&) = delete;

 private:
  std::string Respond(const std::string& request) const;
  void Serve() const;

  std::map<std::string, Files> repositories_;
  std::map<std::string, std::string> listings_;
  int listener_;
  std::thread thread_;
};

std::string Sha256Of(const std::string& bytes);

}  // namespace sluice::test
