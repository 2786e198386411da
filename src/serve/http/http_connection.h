#pragma once

#include <array>
#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>

#include "base/stopwatch.h"
#include "serve/http/http.h"

namespace sluice::server {

class Connection;

// What one server's connections have in common.
struct ServerContext {
  HttpLimits limits;
  Quota memory = Quota();
  HttpHandler* handler = nullptr;
  std::set<Connection*> open;
  std::atomic<size_t> responses_under_way = 0;
};

// One client's requests, one after another. It goes on reading while it answers, which is how a
// hang-up is seen. Its pending reads and writes own it. For the network's thread only.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(boost::asio::ip::tcp::socket socket, ServerContext& server);
  ~Connection();

  void Start();
  // `end` is what becomes of a response that is under way.
  void Close(ResponseEnd end = ResponseEnd::kHungUp);
  // How long it has had nothing to answer. Absent while it has.
  std::optional<double> idle_seconds() const;

 private:
  class ResponseChannel;
  enum class State {
    kReading,
    kAnswering,
    kFlushing,   // The response is complete, but has not all left.
    kLingering,  // Closing on unread input would reset the connection, and lose the response.
    kClosed,
  };
  using Parser = boost::beast::http::request_parser<boost::beast::http::string_body>;

  void AwaitRequest();
  void Read();
  void OnRead(size_t bytes);
  void Parse();
  void OnHead();
  void Dispatch();
  void RefuseMalformed(const boost::beast::error_code& error);
  void Refuse(const api::Fault& fault);

  // A response without a length comes in pieces.
  void WriteHead(const HttpResponse& response, std::optional<size_t> length);
  void Send(const HttpResponse& response);
  void WritePiece(const std::string& piece);
  void EndPieces(BodySource rest);
  void BreakOff();
  void PullPiece();
  void Flush();
  void OnFlushed();
  void EndResponse(ResponseEnd end);
  void CloseAfter(std::optional<double> seconds);
  void OnTimeout();

  boost::asio::ip::tcp::socket socket_;
  boost::asio::steady_timer timer_;
  ServerContext& server_;
  State state_ = State::kReading;
  Stopwatch since_answer_;

  std::array<char, 16384> arriving_;
  bool reading_ = false;
  std::string input_;
  std::optional<Parser> parser_;
  size_t head_bytes_ = 0;
  HttpHead head_;
  Quota::Lease lease_;
  std::shared_ptr<ResponseChannel> channel_;  // Null unless a response to a body is under way.
  BodySource rest_;
  std::function<void(ResponseEnd)> on_over_;

  bool chunked_ = false;
  bool keeps_alive_ = false;
  std::string output_;   // Not yet handed to the socket.
  std::string leaving_;  // Being written, from `left_` on.
  size_t left_ = 0;
  bool writing_ = false;
  int queued_bytes_ = 0;  // In the socket, when the idle timeout of the current write began.
};

}  // namespace sluice::server
