#include "weights/hub/hub_errors.h"

#include <fmt/format.h>

#include "base/terminal.h"

namespace sluice::hub {
namespace {

constexpr size_t kMaxServerMessageBytes = 500;

std::string HowToSendToken(const AccessToken& token) {
  return token.disabled ? "unset HF_HUB_DISABLE_IMPLICIT_TOKEN, and set HF_TOKEN" : "set HF_TOKEN";
}

// The variables take precedence over a login, so logging in cannot replace a token of theirs.
std::string HowToRenewToken(const AccessToken& token) {
  return token.from_login
             ? "Run `hf auth login` again, or set HF_HUB_DISABLE_IMPLICIT_TOKEN=1 if the model is "
               "public."
             : "Put a new one there, or unset it if the model is public.";
}

}  // namespace

std::string DescribeStatus(const HttpHead& head) {
  const std::string message = head["x-error-message"];
  if (message.empty()) return fmt::format("status {}", head.status);
  return fmt::format(R"(status {} ("{}{}"))", head.status,
                     SafeForTerminal(message.substr(0, kMaxServerMessageBytes)),
                     message.size() > kMaxServerMessageBytes ? "..." : "");
}

bool IsOverAllowance(const HttpHead& head) {
  return head.status == 402 || head["x-error-code"] == "EgressLimitReached";
}

std::string RemedyForRefusal(const HttpHead& head, const AccessToken& token) {
  const std::string code = head["x-error-code"];
  const bool anonymous = token.secret.empty();
  if (IsOverAllowance(head)) {
    return "The download allowance, which counts the last 30 days, is used up. Wait until it "
           "recovers, or use an account with a larger one. What has been fetched is kept.";
  }
  if (code == "RevisionNotFound") return "There is no such revision.";
  if (code == "EntryNotFound") return "The server does not have that file.";
  if (head["x-error-message"] == "Access to this resource is disabled.")
    return "The Hub has disabled the repository.";
  if (code == "GatedRepo") {
    if (anonymous)
      return fmt::format("Accept the model's terms on its page, and {}.", HowToSendToken(token));
    return fmt::format(
        "Accept the model's terms on its page, with the account of the token in {}, and check "
        "that the token has not expired.",
        token.source);
  }
  if (head.status == 401 || head.status == 403) {
    // The Hub does not tell a stranger whether a repository is private or does not exist.
    if (anonymous)
      return fmt::format("Check its name. If it is private or gated, {}.", HowToSendToken(token));
    if (code == "RepoNotFound") {
      return fmt::format("Check its name, and that the token in {} is valid and may read it.",
                         token.source);
    }
    if (head.status == 403)
      return fmt::format("Check that the token in {} may read it.", token.source);
    return fmt::format("The token in {} has expired or is not valid. {}", token.source,
                       HowToRenewToken(token));
  }
  return head.status == 404 ? "Check its name." : "";
}

}  // namespace sluice::hub
