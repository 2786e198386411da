#pragma once

#include <string>
#include <vector>

#include "serve/protocols/call.h"

namespace sluice::api {

// For the dialects in which a response is a list of blocks, streamed one after another. The whole
// response is what its stream adds up to.
class BlockResponder : public Responder {
 public:
  std::string NextOfWhole(const ReplyGroup& group) final;
  std::string Add(const ReplyGroup& group, const ReplyStep& step) final;
  std::string End(const ReplyGroup& group) final;

 protected:
  struct Block {
    enum class Kind { kReasoning, kContent, kCall };
    Kind kind;
    std::string text;  // A call's arguments.
    std::string call_id;
    std::string tool;
    bool complete = true;  // False if the answer was cut short in it.
  };

  const std::vector<Block>& blocks() const { return blocks_; }

 private:
  // These three give the events about the last block.
  virtual std::string Open() = 0;
  virtual std::string Extend(const std::string& text) = 0;
  virtual std::string Close() = 0;
  // These two come when all blocks are closed.
  virtual std::string Conclude(const ReplyGroup& group) = 0;
  virtual Values Result(const ReplyGroup& group) const = 0;

  std::vector<Block> blocks_;
  bool gave_whole_ = false;
};

}  // namespace sluice::api
