#include "weights/hub/token.h"

#include <algorithm>
#include <fstream>

#include "base/ascii.h"
#include "base/environment.h"
#include "base/error.h"
#include "weights/hub/cache.h"

namespace sluice::hub {

AccessToken FindToken() {
  if (IsSwitchedOn("HF_HUB_DISABLE_IMPLICIT_TOKEN")) return {.disabled = true};
  AccessToken token;
  for (const char* variable : {"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"}) {
    if (token.secret.empty()) token = {Variable(variable), variable};
  }
  if (token.secret.empty()) {
    token = {.source = TokenPath().string(), .from_login = true};
    std::ifstream(TokenPath()) >> token.secret;
  }
  std::erase_if(token.secret, [](char c) { return c == ' ' || c == '\r' || c == '\n'; });
  if (std::ranges::any_of(token.secret, [](unsigned char c) { return c < '!' || c > '~'; }))
    Fail(ErrorKind::kUsage,
         "the Hugging Face token has characters that no token has. Set HF_TOKEN anew.");
  return token;
}

bool IsSwitchedOn(const char* variable) {
  const std::string value = Lowered(Variable(variable));
  return value == "1" || value == "true" || value == "yes" || value == "on";
}

}  // namespace sluice::hub
