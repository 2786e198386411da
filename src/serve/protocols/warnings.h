// What a response says that Sluice did not honour of its request, in its member `warnings`.
#pragma once

#include <string>
#include <vector>

#include "serve/protocols/fault.h"

namespace sluice::api {

class Warnings {
 public:
  // Only the first few are kept, since a stream may repeat them in each keep-alive.
  void Add(std::string sentence);
  // Gives `response` the member, unless there is nothing to say.
  void AddTo(Values& response) const;

 private:
  std::vector<std::string> sentences_;
  size_t count_ = 0;
};

}  // namespace sluice::api
