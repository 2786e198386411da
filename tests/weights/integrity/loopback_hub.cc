#include "weights/integrity/loopback_hub.h"

#include <arpa/inet.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <span>
#include <vector>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/check.h"
#include "base/digest.h"

namespace sluice::test {
namespace {

std::string Response(std::string_view status, std::string_view body,
                     std::string_view headers = "") {
  return fmt::format("HTTP/1.1 {}\r\nConnection: close\r\nContent-Length: {}\r\n{}\r\n{}", status,
                     body.size(), headers, body);
}

sockaddr* AsAddress(sockaddr_in& address) { return reinterpret_cast<sockaddr*>(&address); }

}  // namespace

std::string Sha256Of(const std::string& bytes) {
  Digest hash;
  hash.Add(std::as_bytes(std::span(bytes)));
  return hash.Finish();
}

LoopbackHub::LoopbackHub(std::map<std::string, Files> repositories)
    : repositories_(std::move(repositories)), listener_(socket(AF_INET, SOCK_STREAM, 0)) {
  for (const auto& [repository, files] : repositories_) {
    std::vector<std::string> entries;
    for (const auto& [name, bytes] : files) {
      entries.push_back(fmt::format(
          R"({{"type": "file", "path": "{0}", "size": {1}, "lfs": {{"oid": "{2}", "size": {1}}}}})",
          name, bytes.size(), Sha256Of(bytes)));
    }
    listings_[repository] = fmt::format("[{}]", fmt::join(entries, ","));
  }
  sockaddr_in address = {};
  address.sin_family = AF_INET;
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  socklen_t size = sizeof(address);
  SLUICE_CHECK(bind(listener_, AsAddress(address), size) == 0 && listen(listener_, 16) == 0 &&
               getsockname(listener_, AsAddress(address), &size) == 0);
  setenv("HF_ENDPOINT", fmt::format("http://127.0.0.1:{}", ntohs(address.sin_port)).c_str(), 1);
  setenv("no_proxy", "127.0.0.1", 1);
  unsetenv("HF_HUB_OFFLINE");
  thread_ = std::thread([this] { Serve(); });
}

// A connection that sends nothing tells the thread to end.
LoopbackHub::~LoopbackHub() {
  sockaddr_in address = {};
  socklen_t size = sizeof(address);
  const int client = socket(AF_INET, SOCK_STREAM, 0);
  SLUICE_CHECK(getsockname(listener_, AsAddress(address), &size) == 0 &&
               connect(client, AsAddress(address), size) == 0);
  close(client);
  thread_.join();
  close(listener_);
}

std::string LoopbackHub::Respond(const std::string& request) const {
  const std::string target = request.substr(4, request.find(' ', 4) - 4);
  for (const auto& [repository, files] : repositories_) {
    if (target.starts_with("/api/models/" + repository + "/revision/"))
      return Response("200 OK", fmt::format(R"({{"sha": "{}"}})", std::string(40, 'a')));
    if (target.starts_with("/api/models/" + repository + "/tree/"))
      return Response("200 OK", listings_.at(repository));
    if (!target.starts_with("/" + repository + "/resolve/")) continue;
    const std::string_view bytes = files.at(target.substr(target.rfind('/') + 1));
    const size_t range = request.find("bytes=");
    if (range == std::string::npos) return Response("200 OK", bytes);
    char* dash = nullptr;
    const size_t first = std::strtoul(&request[range + 6], &dash, 10);
    const size_t last = std::strtoul(dash + 1, nullptr, 10);
    return Response("206 Partial Content", bytes.substr(first, last + 1 - first),
                    fmt::format("Content-Range: bytes {}-{}/{}\r\n", first, last, bytes.size()));
  }
  return Response("404 Not Found", "");
}

void LoopbackHub::Serve() const {
  for (bool asked = true; asked;) {
    const int client = accept(listener_, nullptr, nullptr);
    std::string request;
    std::array<char, 4096> buffer;
    for (ssize_t got = 0;
         !request.ends_with("\r\n\r\n") && (got = read(client, buffer.data(), buffer.size())) > 0;)
      request.append(buffer.data(), got);
    asked = !request.empty();
    const std::string response = asked ? Respond(request) : "";
    for (size_t sent = 0; sent < response.size();) {
      const ssize_t more = send(client, &response[sent], response.size() - sent, MSG_NOSIGNAL);
      sent = more > 0 ? sent + more : response.size();
    }
    close(client);
  }
}

}  // namespace sluice::test
