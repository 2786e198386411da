#include "hub/hub.h"

#include <algorithm>
#include <cmath>
#include <fstream>
#include <thread>

#include "base/ascii.h"
#include "base/environment.h"
#include "base/error.h"
#include "base/units.h"
#include "hub/cache.h"

namespace sluice::hub {
namespace {

constexpr size_t kMostRedirects = 10;
constexpr size_t kMostPageBytes = 64 << 20;
constexpr double kFirstWaitSeconds = 0.25, kLongestWaitSeconds = 60, kLongestAskedWaitSeconds = 900;

std::string FindToken() {
  std::string token = Variable("HF_TOKEN");
  if (token.empty()) token = Variable("HUGGING_FACE_HUB_TOKEN");
  if (token.empty()) std::ifstream(TokenPath()) >> token;
  std::erase_if(token, [](char c) { return c == ' ' || c == '\r' || c == '\n'; });
  if (std::ranges::any_of(token, [](unsigned char c) { return c < '!' || c > '~'; }))
    Fail(ErrorKind::kUsage,
         "the Hugging Face token has characters that no token has. Set HF_TOKEN anew.");
  return token;
}

// `Retry-After: 55`, or the Hub's `RateLimit: "api";r=0;t=55`.
double AskedWait(const HttpHead& head) {
  const std::string limit = head["ratelimit"];
  const size_t at = head.status == 429 ? limit.find(";t=") : limit.npos;
  const std::string text = at != limit.npos ? limit.substr(at + 3) : head["retry-after"];
  return std::clamp(static_cast<double>(std::strtol(text.c_str(), nullptr, 10)), 0.0,
                    kLongestAskedWaitSeconds);
}

// Of `<URL>; rel="next"`, among others.
std::string NextUrl(const std::string& links) {
  const size_t relation = links.find(R"(rel="next")");
  const size_t open = links.rfind('<', relation), close = links.find('>', open);
  return relation == links.npos || close == links.npos ? ""
                                                       : links.substr(open + 1, close - open - 1);
}

bool LinkMayHaveExpired(long status) { return status / 100 == 4 && status != 408 && status != 429; }

}  // namespace

Hub::Hub(size_t retries, std::function<void(const std::string&)> on_trouble)
    : endpoint_(Variable("HF_ENDPOINT")),
      token_(FindToken()),
      retries_(retries),
      on_trouble_(std::move(on_trouble)) {
  if (endpoint_.empty()) endpoint_ = "https://huggingface.co";
  while (endpoint_.ends_with('/')) endpoint_.pop_back();
  origin_ = OriginOf(endpoint_);
  if (origin_.empty()) Fail(ErrorKind::kUsage, "HF_ENDPOINT must be like https://huggingface.co.");
}

std::string Hub::Trouble() const {
  const MutexLock lock(mutex_);
  return clock_.seconds() < paused_until_ + 1 ? trouble_ : "";
}

HttpResult Hub::Follow(HttpGet& get) const {
  const std::string offline = Lowered(Variable("HF_HUB_OFFLINE"));
  if (offline == "1" || offline == "true" || offline == "yes" || offline == "on")
    return {.fault = "HF_HUB_OFFLINE is set", .hopeless = true};
  get.stopped = [this] { return stopped(); };
  for (size_t hop = 0; hop < kMostRedirects; ++hop) {
    HttpResult result = Perform(get);
    // The Hub also redirects to itself, for small files and renamed repositories.
    if (result.head.status == 401 && get.token.empty() && !token_.empty() &&
        OriginOf(get.url) == origin_) {
      get.token = token_;
      continue;
    }
    if (result.head.status / 100 != 3 || result.redirect.empty()) return result;
    const std::string target = OriginOf(result.redirect);
    if (target.empty() || (target.starts_with("http:") && origin_.starts_with("https:")))
      return {.fault = "it redirects to an address that is not safe", .hopeless = true};
    get.url = result.redirect;
    get.token.clear();
  }
  return {.fault = "it redirects without end", .hopeless = true};
}

void Hub::Refuse(const HttpHead& head, const std::string& subject) const {
  const std::string code = head["x-error-code"];
  std::string remedy = "Check its name.";
  if (code == "RevisionNotFound") {
    remedy = "There is no such revision.";
  } else if (code == "GatedRepo") {
    remedy = "Accept the model's terms on its page, and set HF_TOKEN.";
  } else if (head.status == 401 || head.status == 403) {
    remedy += token_.empty() ? " If it is private or gated, set HF_TOKEN."
                             : " Check that the token may read it.";
  }
  Fail(ErrorKind::kIo, "{} refuses {} with status {}. {}", origin_, subject, head.status, remedy);
}

void Hub::BackOff(const HttpResult& result, const std::string& url, const std::string& subject,
                  size_t failures) {
  const long status = result.head.status;
  if (LinkMayHaveExpired(status)) Refuse(result.head, subject);
  const std::string fault = status >= 300 ? fmt::format("status {}", status) : result.fault;
  if (result.hopeless || failures > retries_) {
    // A link's query is a secret, so only its host is named.
    Fail(ErrorKind::kIo, "cannot fetch {} from {}: {}. Check the network, and try again.", subject,
         OriginOf(url), fault);
  }
  const double seconds =
      std::max(AskedWait(result.head),
               std::min(kFirstWaitSeconds * std::exp2(static_cast<double>(failures) - 1),
                        kLongestWaitSeconds));
  const MutexLock lock(mutex_);
  paused_until_ = std::max(paused_until_, clock_.seconds() + seconds);
  trouble_ = fmt::format("{}; trying again in {}", fault, FormatDuration(seconds));
  if (on_trouble_) on_trouble_(trouble_);
}

// All threads wait together: what holds up one would hold up the others.
void Hub::AwaitTurn() {
  const auto paused = [this] {
    const MutexLock lock(mutex_);
    return clock_.seconds() < paused_until_;
  };
  while (!stopped_ && paused()) std::this_thread::sleep_for(std::chrono::milliseconds(20));
}

Hub::Page Hub::GetPage(const std::string& url, const std::string& subject) {
  if (OriginOf(url) != origin_)
    Fail(ErrorKind::kIo, "the list of {} goes on at another host than {}.", subject, origin_);
  for (size_t failures = 1; AwaitTurn(), !stopped_; ++failures) {
    Page page;
    HttpGet get = {url, token_, {}, [&](const HttpHead&, std::span<const std::byte> bytes) {
                     page.body.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
                     if (page.body.size() <= kMostPageBytes) return true;
                     Fail(ErrorKind::kIo, "the list of {} has more than {}.", subject,
                          FormatSize(kMostPageBytes));
                   }};
    HttpResult result = Follow(get);
    if (result.head.status == 200 && result.fault.empty()) {
      page.next_url = NextUrl(result.head["link"]);
      return page;
    }
    // At the start, silence more likely means that there is no network.
    result.hopeless |= result.head.status == 0 && failures > 3;
    if (!stopped_) BackOff(result, get.url, subject, failures);
  }
  return {};
}

std::string Hub::LinkFor(const std::string& url) {
  const MutexLock lock(mutex_);
  const auto found = links_.find(url);
  return found == links_.end() ? url : found->second;
}

Hub::Ending Hub::GetRange(const std::string& url, const std::string& subject, uint64_t file_bytes,
                          ByteRange range, const Sink& sink) {
  uint64_t at = range.offset, furthest = at;
  bool renew = false;
  for (size_t failures = 0; AwaitTurn(), !stopped_;) {
    bool begun = false, ignored = false;
    std::string wrong;
    const auto on_body = [&](const HttpHead& head, std::span<const std::byte> bytes) {
      if (!std::exchange(begun, true)) {
        const std::string expected = fmt::format("bytes {}-", at), given = head["content-range"];
        if (head.status == 200) {
          ignored = range.bytes != file_bytes;
          at = 0;
        } else if (!given.starts_with(expected) ||
                   !given.ends_with(fmt::format("/{}", file_bytes))) {
          wrong = "it sends another range than was asked for";
        }
      }
      if (!ignored && at + bytes.size() > range.end())
        wrong = "it sends more bytes than the file has";
      if (ignored || !wrong.empty()) return false;
      sink(at, bytes);
      at += bytes.size();
      return true;
    };
    const std::string first = std::exchange(renew, false) ? url : LinkFor(url);
    HttpGet get = {first, first == url ? token_ : "", ByteRange{at, range.end() - at}, on_body};
    HttpResult result = Follow(get);
    if (ignored) return Ending::kRangeIgnored;
    if (begun) {
      const MutexLock lock(mutex_);
      links_[url] = get.url;
    }
    if (at == range.end() && wrong.empty()) return Ending::kDone;
    if (stopped_) break;

    renew = !begun;
    if (get.url != url && LinkMayHaveExpired(result.head.status)) {
      if (first != url) continue;
      result.fault = fmt::format("its link is refused with status {}", result.head.status);
      result.head.status = 0;
    }
    if (!wrong.empty() || result.fault.empty())
      result.fault = wrong.empty() ? "it sends too few bytes" : wrong;
    const bool advanced = at > furthest;
    furthest = std::max(furthest, at);
    if (advanced) failures = 0;
    if (!advanced) BackOff(result, get.url, subject, ++failures);
  }
  return Ending::kStopped;
}

}  // namespace sluice::hub
