#include "weights/hub/http_get.h"

#include <exception>
#include <memory>

#include <curl/curl.h>

#include "base/ascii.h"
#include "base/environment.h"
#include "base/error.h"

namespace sluice::hub {
namespace {

struct Exchange {
  const HttpGet& get;
  HttpHead head;
  std::exception_ptr error;
};

CURL* ThreadsHandle() {
  static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
  thread_local const std::unique_ptr<CURL, void (*)(CURL*)> handle(curl_easy_init(),
                                                                   curl_easy_cleanup);
  if (started != CURLE_OK || !handle) Fail(ErrorKind::kIo, "libcurl cannot start.");
  curl_easy_reset(handle.get());
  return handle.get();
}

size_t OnHeader(char* data, size_t /*one*/, size_t size, Exchange* exchange) {
  const std::string line(data, size);
  const size_t colon = line.find(':'), end = line.find_last_not_of(" \t\r\n") + 1;
  if (line.starts_with("HTTP/")) {
    exchange->head = {std::strtol(&line[std::min(line.find(' '), size)], nullptr, 10)};
  } else if (colon < end) {
    const size_t first = std::min(line.find_first_not_of(" \t", colon + 1), end);
    exchange->head.headers[Lowered(line.substr(0, colon))] = line.substr(first, end - first);
  }
  return size;
}

size_t OnBody(char* data, size_t /*one*/, size_t size, Exchange* exchange) {
  try {
    const bool wanted = exchange->head.status / 100 == 2;
    return !wanted || exchange->get.on_body(exchange->head, std::as_bytes(std::span(data, size)))
               ? size
               : 0;
  } catch (...) {
    exchange->error = std::current_exception();
    return 0;
  }
}

int OnProgress(Exchange* exchange, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
  return exchange->get.stopped && exchange->get.stopped() ? 1 : 0;
}

void SetLimits(CURL* curl) {
  const long named = std::strtol(Variable("HF_HUB_DOWNLOAD_TIMEOUT").c_str(), nullptr, 10);
  const long seconds = named > 0 ? std::min(named, 3600L) : 30;
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, seconds);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, seconds);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 100L);
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, 512L << 10);
  // libcurl, unlike the curl program, does not read these variables itself.
  for (const char* name : {"SSL_CERT_FILE", "CURL_CA_BUNDLE"}) {
    if (!Variable(name).empty()) curl_easy_setopt(curl, CURLOPT_CAINFO, Variable(name).c_str());
  }
}

// Empty if `url` cannot be parsed.
std::string UrlPart(const std::string& url, CURLUPart which) {
  const std::unique_ptr<CURLU, void (*)(CURLU*)> parsed(curl_url(), curl_url_cleanup);
  if (curl_url_set(parsed.get(), CURLUPART_URL, url.c_str(), 0) != CURLUE_OK) return "";
  char* text = nullptr;
  curl_url_get(parsed.get(), which, &text, CURLU_DEFAULT_PORT);
  const std::unique_ptr<char, void (*)(void*)> owner(text, curl_free);
  return text != nullptr ? text : "";
}

}  // namespace

std::string HttpHead::operator[](const std::string& name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? "" : found->second;
}

HttpResult Perform(const HttpGet& get) {
  CURL* curl = ThreadsHandle();
  Exchange exchange = {get};
  char fault[CURL_ERROR_SIZE] = {};
  SetLimits(curl);
  curl_easy_setopt(curl, CURLOPT_URL, get.url.c_str());
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "sluice");
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, fault);
  curl_easy_setopt(curl, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
  curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, OnHeader);
  curl_easy_setopt(curl, CURLOPT_HEADERDATA, &exchange);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, OnBody);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &exchange);
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, OnProgress);
  curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &exchange);
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
  if (!get.token.empty()) {
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, get.token.c_str());
  }
  if (get.range)
    curl_easy_setopt(curl, CURLOPT_RANGE,
                     fmt::format("{}-{}", get.range->offset, get.range->end() - 1).c_str());

  const CURLcode code = curl_easy_perform(curl);
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, nullptr);
  if (exchange.error) std::rethrow_exception(exchange.error);
  HttpResult result = {std::move(exchange.head)};
  if (code != CURLE_OK) result.fault = fault[0] != 0 ? fault : curl_easy_strerror(code);
  result.permanent = code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE ||
                     code == CURLE_UNSUPPORTED_PROTOCOL || code == CURLE_URL_MALFORMAT;
  const char* redirect = nullptr;
  curl_easy_getinfo(curl, CURLINFO_REDIRECT_URL, &redirect);
  if (redirect != nullptr) result.redirect = redirect;
  return result;
}

std::string OriginOf(const std::string& url) {
  const std::string scheme = Lowered(UrlPart(url, CURLUPART_SCHEME));
  if (scheme != "http" && scheme != "https") return "";
  return fmt::format("{}://{}:{}", scheme, Lowered(UrlPart(url, CURLUPART_HOST)),
                     UrlPart(url, CURLUPART_PORT));
}

std::string PathOfUrl(const std::string& url) { return UrlPart(url, CURLUPART_PATH); }

std::string Escaped(std::string_view segment) {
  if (segment.empty()) return "";
  const std::unique_ptr<char, void (*)(void*)> text(
      curl_easy_escape(ThreadsHandle(), segment.data(), static_cast<int>(segment.size())),
      curl_free);
  if (!text) throw std::bad_alloc();
  return text.get();
}

}  // namespace sluice::hub
