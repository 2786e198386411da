#include "engine/crowd.h"

#include <deque>

#include <gtest/gtest.h>

#include "base/hash.h"
#include "engine/requests.h"

namespace sluice::test {
namespace {

using Draws = std::vector<std::pair<TokenId, uint64_t>>;  // With a hash of the logits.

Request Recording(Request request, Draws& draws) {
  request.on_draw = [&draws](TokenId id, std::span<const float> logits) {
    draws.emplace_back(id, Checksum(std::as_bytes(logits)));
  };
  return request;
}

struct Member {
  Request request;
  Tokens truth;
  Draws expected, seen;
  Scheduler::Ticket ticket;
  bool cancelled = false;
  std::optional<Answer> answer;
};

Request RandomRequest(const std::deque<Member>& earlier, std::mt19937& random) {
  Tokens prompt;
  const Member* other = earlier.empty() ? nullptr : &earlier[random() % earlier.size()];
  if (const size_t kind = other != nullptr ? random() % 5 : 0; kind == 1) {
    prompt = other->request.prompt + other->truth;
  } else if (kind > 1) {
    prompt = other->request.prompt;
    if (kind > 2) prompt.resize(1 + random() % prompt.size());
  }
  const size_t more = random() % 8 == 0 ? kKvBlockPositions : 24;
  if (prompt.empty() || random() % 4 != 0)
    prompt = prompt + RandomTokens(1 + random() % more, random());
  Request request = Ask(prompt, 1 + random() % 12);
  request.sampling = {.presence_penalty = 0.5 * static_cast<double>(random() % 2),
                      .temperature = static_cast<double>(random() % 2),
                      .seed = random()};
  request.breakpoints = {random() % prompt.size()};
  request.may_return = random() % 2 == 0;
  return request;
}

std::deque<Member> MakeCrowd(const std::filesystem::path& model, std::mt19937& random,
                             size_t requests) {
  Engine reference(model, {.device = "cpu", .threads = 1});
  std::deque<Member> crowd;
  while (crowd.size() < requests) {
    Request request = RandomRequest(crowd, random);
    Member& member = crowd.emplace_back(Member{std::move(request)});
    member.truth = Alone(reference, Recording(member.request, member.expected));
    if (random() % 3 != 0)
      member.request.draft_source =
          DraftsFrom(member.truth, [&](size_t) { return random() % 5 == 0; });
  }
  return crowd;
}

void Judge(Member& member, CrowdTally& tally) {
  ASSERT_TRUE(member.answer);
  const Answer& answer = *member.answer;
  ASSERT_FALSE(answer.error) << answer.error->what();
  if (answer.finish == Finish::kInterrupted) {
    EXPECT_TRUE(member.cancelled);
    member.expected.resize(std::min(member.seen.size(), member.expected.size()));
  }
  EXPECT_EQ(member.seen, member.expected);
  EXPECT_EQ(answer.tokens.size(), member.seen.size());
  ++(answer.finish == Finish::kInterrupted ? tally.cancelled : tally.finished);
  tally.cached_tokens += answer.cached_tokens;
  tally.accepted_tokens += answer.accepted_tokens;
  tally.rejected_tokens += answer.drafted_tokens - answer.accepted_tokens;
}

}  // namespace

CrowdTally RunCrowd(Engine& engine, uint64_t seed, size_t requests) {
  std::mt19937 random(seed);
  std::deque<Member> crowd = MakeCrowd(engine.checkpoint().folder, random, requests);
  Scheduler scheduler(engine);
  CrowdTally tally;
  // Seed 0 has them all at once, and in peace.
  const auto happens = [&](size_t steps) { return seed != 0 && random() % steps == 0; };
  for (size_t arrived = 0; arrived < requests || !scheduler.idle();) {
    for (size_t count = seed == 0     ? requests
                        : happens(60) ? random() % 8
                                      : 0;
         count > 0 && arrived < requests; --count) {
      Member& member = crowd[arrived++];
      // Half of the requests are in two wide groups, and the others are each alone.
      if (seed != 0) member.request.group = arrived % 2 == 0 ? 1 + arrived / 17 : 10 + arrived;
      member.ticket =
          scheduler.Submit(Recording(member.request, member.seen), [&member](Answer answer) {
            EXPECT_FALSE(member.answer);
            member.answer = std::move(answer);
          });
    }
    if (arrived > 0 && happens(50)) {
      Member& member = crowd[arrived - 1 - random() % std::min<size_t>(arrived, 12)];
      member.cancelled = true;
      Scheduler::Cancel(member.ticket);
    }
    if (happens(40)) scheduler.prefixes().Evict();
    scheduler.Step();
    tally.max_running = std::max(tally.max_running, scheduler.running());
  }
  for (size_t i = 0; i < requests; ++i) {
    SCOPED_TRACE(fmt::format("request {} of seed {}", i, seed));
    Judge(crowd[i], tally);
  }
  return tally;
}

}  // namespace sluice::test
