// Bounds the time and the memory that compiling one request's schemas may take, beside the nodes of
// the grammar itself. One thread at a time may use it.
#pragma once

#include <cstddef>
#include <utility>

#include "base/refusal.h"
#include "text/grammar/grammar.h"

namespace sluice {

class Budget {
 public:
  static constexpr size_t kMaxSchemaSteps = 4'000'000;
  static constexpr size_t kMaxAutomatonSteps = 20'000'000;
  static constexpr size_t kMaxBytes = 128'000'000;

  // Gives back, when it is destroyed, the memory that was taken during its life.
  class Scope {
   public:
    explicit Scope(Budget& budget) : budget_(budget), bytes_(budget.bytes_) {}
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() { budget_.bytes_ = bytes_; }

   private:
    Budget& budget_;
    size_t bytes_;
  };

  // `reserve` is told the memory that is in use.
  explicit Budget(ReserveMemory reserve = nullptr) : reserve_(std::move(reserve)) {}

  // These three throw kInput past their limits. Automata have a limit of their own, so that a
  // schema's structure can still be enforced when its patterns cannot.
  void Spend(size_t steps) {
    schema_steps_ += steps;
    if (schema_steps_ <= kMaxSchemaSteps) return;
    RefuseInput("the schemas are too large: they need over {} steps. Simplify them.",
                kMaxSchemaSteps);
  }
  void SpendOnAutomata(size_t steps) {
    automaton_steps_ += steps;
    if (automaton_steps_ <= kMaxAutomatonSteps) return;
    RefuseInput("the patterns together need over {} steps", kMaxAutomatonSteps);
  }
  void Take(size_t bytes) {
    const size_t before = this->bytes();
    bytes_ += bytes;
    if (bytes_ > kMaxBytes) {
      RefuseInput("the schemas are too large: they need over {} MB. Simplify them.",
                  kMaxBytes / 1'000'000);
    }
    if (reserve_ && this->bytes() != before) reserve_(this->bytes());
  }

  // The memory in use, rounded up to what has been reserved.
  size_t bytes() const { return (bytes_ + kReservation - 1) / kReservation * kReservation; }

 private:
  static constexpr size_t kReservation = 32'768;

  ReserveMemory reserve_;
  size_t schema_steps_ = 0, automaton_steps_ = 0, bytes_ = 0;
};

}  // namespace sluice
