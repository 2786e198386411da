// The base of the responders whose response is a list of blocks (reasoning, text or a tool call),
// streamed one after another. The whole response is built from the same blocks as the stream, so
// the two always agree.
#pragma once

#include <string>
#include <vector>

#include "serve/protocols/call.h"

namespace sluice::api {

class BlockResponder : public Responder {
 public:
  std::string NextOfWhole(const ReplyGroup& group) final;
  std::string Add(const ReplyGroup& group, const ReplyStep& step) final;
  std::string End(const ReplyGroup& group) final;

 protected:
  struct Block {
    enum class Kind { kReasoning, kContent, kCall };
    Kind kind;
    std::string text;  // For a tool call, its arguments.
    std::string call_id;
    std::string tool;
    bool complete = true;  // False if the answer was cut off within this block.

    // Returns a call's arguments as a JSON object, whatever the model wrote.
    Values ArgumentObject() const;
  };

  const std::vector<Block>& blocks() const { return blocks_; }
  // Closes the last block, if there is one, and opens `block`. Returns the events for both.
  std::string OpenBlock(Block block);

 private:
  // Open, Extend and Close return the events that start, continue and end the last block.
  virtual std::string Open() = 0;
  virtual std::string Extend(const std::string& text) = 0;
  virtual std::string Close() = 0;
  // Once all blocks are closed, Conclude returns a stream's last events, and Result the whole
  // response.
  virtual std::string Conclude(const ReplyGroup& group) = 0;
  virtual Values Result(const ReplyGroup& group) const = 0;

  std::vector<Block> blocks_;
  bool gave_whole_ = false;
};

}  // namespace sluice::api
