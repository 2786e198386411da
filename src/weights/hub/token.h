// Finds the user's Hugging Face token, by the rules of Hugging Face's own client.
#pragma once

#include <string>

namespace sluice::hub {

struct AccessToken {
  std::string secret;  // Empty if there is no token to send.
  // The variable or the file that holds the token, for messages.
  std::string source;
  bool from_login = false;  // `hf auth login` stored the token.
  bool disabled = false;    // HF_HUB_DISABLE_IMPLICIT_TOKEN forbids sending any token.
};

// Throws kUsage if the token has characters that cannot go into a header.
AccessToken FindToken();

// Whether `variable` has one of the values that Hugging Face's client takes for true.
bool IsSwitchedOn(const char* variable);

}  // namespace sluice::hub
