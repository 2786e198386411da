// Byte-pair encoding by rank, as tiktoken does it. merge_list.h has the kind that tokenizer.json
// uses.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

#include "base/token.h"
#include "text/tokenizer/token_table.h"

namespace sluice {

// Encodes the pieces of one text. A piece that is a token is taken whole. Any other starts as
// single bytes, and the two neighbours that make the lowest id are joined, the leftmost on a tie,
// until no two make a token.
//
// The table must hold all 256 bytes. It and the pieces must outlive the merger. One thread at a
// time may use a merger.
class Merger {
 public:
  // `text_bytes` sizes the buffers; it need not be exact.
  Merger(const TokenTable& tokens, size_t text_bytes);

  void AddPiece(std::string_view piece) {
    const TokenId whole = tokens_.Find(piece);
    if (whole == kNoToken) {
      RecallOrMerge(piece);
    } else {
      ids_.push_back(whole);
    }
  }
  void AddToken(TokenId id) { ids_.push_back(id); }

  std::vector<TokenId> Take() && { return std::move(ids_); }

 private:
  // A piece seen before, and where in ids_ its tokens are.
  struct Memo {
    std::string_view piece;
    size_t first_id = 0;
    size_t id_count = 0;
  };

  // A token within the piece, stored at the offset of its first byte.
  struct Part {
    uint32_t previous;
    uint32_t next;
    TokenId id;
  };

  void RecallOrMerge(std::string_view piece);
  void Merge(std::string_view piece);
  // Records in the tournament tree that the part `at` and the next one make the token `id`.
  void SetPair(uint32_t at, TokenId id);

  const TokenTable& tokens_;
  std::vector<TokenId> ids_;
  std::vector<Memo> memos_;  // A direct-mapped cache, whose size is a power of two.
  std::vector<Part> parts_;
  // A tournament tree: node i is the lesser of nodes 2i and 2i + 1, and the second half has one
  // leaf for each byte. It does the work of a heap, with no comparison to mispredict.
  std::vector<uint64_t> pairs_;
};

}  // namespace sluice
