#include "weights/hub/hub.h"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <thread>
#include <utility>

#include "base/environment.h"
#include "base/error.h"
#include "base/units.h"
#include "weights/hub/hub_errors.h"

namespace sluice::hub {
namespace {

constexpr size_t kMaxRedirects = 10;
constexpr size_t kMaxPageBytes = 64 << 20;
constexpr double kFirstWaitSeconds = 0.25, kLongestWaitSeconds = 60, kLongestAskedWaitSeconds = 900;

// The seconds that the server asks a client to wait, with `Retry-After: 55` or with the Hub's
// `RateLimit: "api";r=0;t=55`.
double AskedWait(const HttpHead& head) {
  const std::string limit = head["ratelimit"];
  const size_t at = head.status == 429 ? limit.find(";t=") : limit.npos;
  const std::string text = at != limit.npos ? limit.substr(at + 3) : head["retry-after"];
  return std::clamp(static_cast<double>(std::strtol(text.c_str(), nullptr, 10)), 0.0,
                    kLongestAskedWaitSeconds);
}

// The URL of the entry `<URL>; rel="next"` in a Link header, or an empty string if it has none.
std::string NextUrl(const std::string& links) {
  const size_t relation = links.find(R"(rel="next")");
  const size_t open = links.rfind('<', relation), close = links.find('>', open);
  return relation == links.npos || close == links.npos ? ""
                                                       : links.substr(open + 1, close - open - 1);
}

// Whether sending the same request again would get the same answer.
bool IsRefusal(const HttpHead& head) {
  return IsOverAllowance(head) ||
         (head.status / 100 == 4 && head.status != 408 && head.status != 429);
}

// A renamed repository, or a mirror that lacks the file, redirects to another resolve route.
bool IsResolveRoute(const std::string& url) {
  const std::filesystem::path path = PathOfUrl(url);  // Ends in resolve/COMMIT/FILE if it is one.
  return path.parent_path().parent_path().filename() == "resolve";
}

std::string RemedyForFailure(long status) {
  if (IsSwitchedOn("HF_HUB_OFFLINE")) return "Unset it, and try again.";
  if (status == 429) return "The server limits requests, so try again later.";
  return status / 100 == 5 ? "The fault is the server's, so try again later."
                           : "Check the network, and try again.";
}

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

HttpResult Hub::Follow(HttpGet& get, const std::function<bool(const std::string&)>& is_goal) const {
  if (IsSwitchedOn("HF_HUB_OFFLINE")) return {.fault = "HF_HUB_OFFLINE is set", .permanent = true};
  get.stopped = [this] { return stopped(); };
  for (size_t hop = 0; hop < kMaxRedirects; ++hop) {
    HttpResult result = Perform(get);
    // The Hub also redirects to itself, for small files and renamed repositories.
    if (result.head.status == 401 && get.token.empty() && !token_.secret.empty() &&
        OriginOf(get.url) == origin_) {
      get.token = token_.secret;
      continue;
    }
    if (result.head.status / 100 != 3 || result.redirect.empty()) return result;
    const std::string target = OriginOf(result.redirect);
    if (target.empty() || (target.starts_with("http:") && origin_.starts_with("https:")))
      return {.fault = "it redirects to an address that is not safe", .permanent = true};
    get.url = result.redirect;
    get.token.clear();
    if (is_goal && is_goal(get.url)) return result;
  }
  return {.fault = "it redirects without end", .permanent = true};
}

void Hub::BackOff(const HttpResult& result, const std::string& url, const std::string& subject,
                  size_t failures) {
  const long status = result.head.status;
  if (IsRefusal(result.head)) {
    const std::string remedy = RemedyForRefusal(result.head, token_);
    Fail(ErrorKind::kIo, "{} refuses {} with {}.{}{}", OriginOf(url), subject,
         DescribeStatus(result.head), remedy.empty() ? "" : " ", remedy);
  }
  const std::string fault = status >= 300 ? DescribeStatus(result.head) : result.fault;
  if (result.permanent || failures > retries_) {
    // A link's query is a secret, so only its host is named.
    Fail(ErrorKind::kIo, "cannot fetch {} from {}: {}. {}", subject, OriginOf(url), fault,
         RemedyForFailure(status));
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
void Hub::AwaitBackOff() {
  const auto paused = [this] {
    const MutexLock lock(mutex_);
    return clock_.seconds() < paused_until_;
  };
  while (!stopped_ && paused()) std::this_thread::sleep_for(std::chrono::milliseconds(20));
}

// A mirror passes on the Hub's Link header, which names the Hub's own host.
std::string Hub::OnEndpoint(const std::string& link) const {
  if (const size_t route = link.find("/api/models/"); route != link.npos)
    return endpoint_ + link.substr(route);
  return link.starts_with('/') ? origin_ + link : link;
}

Hub::Page Hub::GetPage(const std::string& url, const std::string& subject) {
  if (OriginOf(url) != origin_)
    Fail(ErrorKind::kIo, "the list of {} goes on at another host than {}.", subject, origin_);
  for (size_t failures = 1; AwaitBackOff(), !stopped_; ++failures) {
    Page page;
    HttpGet get = {url, token_.secret, {}, [&](const HttpHead&, std::span<const std::byte> bytes) {
                     page.body.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
                     if (page.body.size() <= kMaxPageBytes) return true;
                     Fail(ErrorKind::kIo, "the list of {} has more than {}.", subject,
                          FormatSize(kMaxPageBytes));
                   }};
    HttpResult result = Follow(get);
    if (result.head.status == 200 && result.fault.empty()) {
      page.next_url = OnEndpoint(NextUrl(result.head["link"]));
      return page;
    }
    // At the start, silence more likely means that there is no network.
    result.permanent |= result.head.status == 0 && failures > 3;
    if (!stopped_) BackOff(result, get.url, subject, failures);
  }
  return {};
}

Hub::Link& Hub::LinkOf(const std::string& url) {
  const MutexLock lock(mutex_);
  return links_[url];
}

Hub::Resolution Hub::Resolve(const std::string& url, const std::string& stale) {
  Link& link = LinkOf(url);
  const MutexLock lock(link.mutex);
  if (!link.url.empty() && link.url != stale) return {link.url};
  link.url.clear();
  // The request has no Range, because the Hub would sign the link for that range alone. A server
  // that answers with the file itself is its own link, and its body is not read.
  HttpGet get = {url, token_.secret, std::nullopt,
                 [](const HttpHead&, std::span<const std::byte>) { return false; }};
  HttpResult result = Follow(get, std::not_fn(IsResolveRoute));
  const bool redirected = result.head.status / 100 == 3 && !result.redirect.empty();
  if (!redirected && result.head.status / 100 != 2) return {get.url, true, std::move(result)};
  link.url = get.url;
  return {link.url, true};
}

Hub::Ending Hub::GetRange(const std::string& url, const std::string& subject, uint64_t file_bytes,
                          ByteRange range, const Sink& sink) {
  uint64_t at = range.offset, furthest = at;
  std::string stale;  // The link that the last try got nothing from.
  for (size_t failures = 0; AwaitBackOff(), !stopped_;) {
    const Resolution link = Resolve(url, stale);
    if (link.failure) {
      if (!stopped_) BackOff(*link.failure, link.url, subject, ++failures);
      continue;
    }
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
    HttpGet get = {link.url, link.url == url ? token_.secret : "", ByteRange{at, range.end() - at},
                   on_body};
    HttpResult result = Follow(get);
    if (ignored) return Ending::kRangeIgnored;
    if (at == range.end() && wrong.empty()) return Ending::kDone;
    if (stopped_) break;

    stale = begun ? "" : link.url;
    if (get.url != url && IsRefusal(result.head) && !IsOverAllowance(result.head)) {
      if (!link.fresh) continue;  // The link has probably expired.
      result.fault = fmt::format("its link is refused with {}", DescribeStatus(result.head));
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
