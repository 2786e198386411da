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

// The Hugging Face Hub, or what $HF_ENDPOINT names, with the token of $HF_TOKEN or `hf auth login`.
// It follows redirects, renews links, and tries again. Thread-safe. Failures throw kIo.
class Hub {
 public:
  struct Page {
    std::string body;
    std::string next_url;  // Empty on the last.
  };
  enum class Ending { kDone, kStopped, kRangeIgnored };
  using Sink = std::function<void(uint64_t offset, std::span<const std::byte>)>;

  // `retries` counts failures in a row. `on_trouble` hears of each wait, on any thread. Throws
  // kUsage for a variable that makes no sense.
  explicit Hub(size_t retries, std::function<void(const std::string&)> on_trouble = nullptr);

  // From any thread. All calls then return soon, with nothing.
  void Stop() { stopped_ = true; }
  bool stopped() const { return stopped_; }
  // The last thing that it had to wait out, if that was just now.
  std::string Trouble() const;

  std::string Url(const std::string& path) const { return endpoint_ + path; }

  // `subject` names what is asked for, in errors.
  Page GetPage(const std::string& url, const std::string& subject);
  // `sink` gets the range in order. Only the whole of a file can come from a server that ignores
  // ranges, and it may then start over.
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
  // Waits before a further try, or throws.
  void BackOff(const HttpResult& result, const std::string& url, const std::string& subject,
               size_t failures);
  void AwaitTurn();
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
