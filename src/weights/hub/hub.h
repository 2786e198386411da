// The client of the Hugging Face Hub, or of the mirror that $HF_ENDPOINT names. It sends the token
// of $HF_TOKEN or `hf auth login`, follows redirects, renews expired download links, and retries.
#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>

#include "base/mutex.h"
#include "base/stopwatch.h"
#include "weights/hub/http_get.h"
#include "weights/hub/token.h"

namespace sluice::hub {

// Thread-safe. Failures throw kIo.
class Hub {
 public:
  struct Page {
    std::string body;
    std::string next_url;  // Empty on the last page.
  };
  enum class Ending { kDone, kStopped, kRangeIgnored };
  using Sink = std::function<void(uint64_t offset, std::span<const std::byte>)>;

  // `retries` limits the failures in a row. `on_trouble` is told of each wait before a retry, on
  // any thread. Throws kUsage for an environment variable that makes no sense.
  explicit Hub(size_t retries, std::function<void(const std::string&)> on_trouble = nullptr);

  // Makes all calls, on every thread, return soon with an empty result.
  void Stop() { stopped_ = true; }
  bool stopped() const { return stopped_; }
  // The failure that the hub is waiting out, or was a second ago. Otherwise an empty string.
  std::string Trouble() const;

  std::string Url(const std::string& path) const { return endpoint_ + path; }

  // Fetches one page of an API listing. `subject` names what is asked for, in errors.
  Page GetPage(const std::string& url, const std::string& subject);
  // Fetches `range` of a file of `file_bytes`, and gives it to `sink` in order. A server that
  // ignores ranges can serve only the whole file, and `sink` may then see it start over.
  Ending GetRange(const std::string& url, const std::string& subject, uint64_t file_bytes,
                  ByteRange range, const Sink& sink);

 private:
  // Where the Hub has sent the requests for one file. The Hub limits requests, and its storage
  // does not, so a link is used until it expires.
  struct Link {
    Mutex mutex;  // Held while the link is resolved, so that only one thread asks for it.
    std::string url SLUICE_GUARDED_BY(mutex);
  };
  struct Resolution {
    std::string url;     // The link, or else the URL that failed.
    bool fresh = false;  // This call asked the Hub for the link.
    std::optional<HttpResult> failure;
  };

  // Follows redirects, and leaves in `get` the last URL. A target that `is_goal` accepts is not
  // requested, and the result is then the redirect to it.
  HttpResult Follow(HttpGet& get,
                    const std::function<bool(const std::string&)>& is_goal = nullptr) const;
  // Throws if `result` is final or the retries are used up. Otherwise sets the pause that
  // AwaitBackOff waits out.
  void BackOff(const HttpResult& result, const std::string& url, const std::string& subject,
               size_t failures);
  void AwaitBackOff();
  Link& LinkOf(const std::string& url);
  // The link that serves the file at `url`. Asks the Hub if none is known, or only `stale`.
  Resolution Resolve(const std::string& url, const std::string& stale);
  // The URL of the page that `link`, from a Link header, names.
  std::string OnEndpoint(const std::string& link) const;

  std::string endpoint_, origin_;
  AccessToken token_;
  size_t retries_;
  std::function<void(const std::string&)> on_trouble_;
  std::atomic<bool> stopped_ = false;
  const Stopwatch clock_;
  mutable Mutex mutex_;
  std::map<std::string, Link> links_ SLUICE_GUARDED_BY(mutex_);
  double paused_until_ SLUICE_GUARDED_BY(mutex_) = 0;
  std::string trouble_ SLUICE_GUARDED_BY(mutex_);
};

}  // namespace sluice::hub
