#include "model/dspark/dspark.h"

#include <cmath>
#include <numeric>

#include "model/layers/latent_heads.h"

namespace sluice {

uint64_t Dspark::WeightBytes(const DsparkCheckpoint& c) {
  uint64_t bytes = c.context.bytes() + c.markov_in.bytes() + c.markov_out.bytes();
  for (const DsparkLayerTensors& t : c.layers) {
    for (const TensorRef& each : {t.q_a, t.q_b, t.kv_a, t.kv_b, t.out, t.gate, t.up, t.down}) {
      bytes += each.bytes();
    }
  }
  return bytes;
}

Dspark::Dspark(DsparkCheckpoint checkpoint, Place place, const Checkpoint& target, Store& store,
               Backend& backend)
    : checkpoint_(std::move(checkpoint)),
      config_(checkpoint_.config),
      target_(target),
      store_(store),
      ops_(backend),
      weights_(checkpoint_.shards, backend.memory()),
      rope_table_(config_.yarn, config_.mla.rope_dim),
      scratch_(backend, StepFloats()) {
  const auto load = [&](const TensorRef& tensor) {
    return place == Place::kBackend ? weights_.OnBackend(tensor) : weights_.OnHost(tensor);
  };
  VectorLoader gains([&](auto one) { return weights_.Floats(one.front()); }, backend);
  for (const DsparkLayerTensors& t : checkpoint_.layers) {
    layers_.push_back({gains.Row(t.attention_norm), gains.Row(t.q_norm), gains.Row(t.kv_norm),
                       gains.Row(t.mlp_norm), load(t.q_a), load(t.q_b), load(t.kv_a), load(t.kv_b),
                       load(t.out), load(t.gate), load(t.up), load(t.down),
                       checkpoint_.layers.size() - layers_.size()});
  }
  context_ = load(checkpoint_.context);
  markov_in_ = weights_.OnHost(checkpoint_.markov_in);
  markov_out_ = load(checkpoint_.markov_out);
  context_gain_ = gains.Row(checkpoint_.context_norm);
  final_gain_ = gains.Row(checkpoint_.final_norm);
  confidence_ = weights_.Floats(checkpoint_.confidence);
  confidence_.push_back(weights_.Floats(checkpoint_.confidence_bias).front());
}

// Counts one layer's temporaries and the head's, as if they were needed at once.
size_t Dspark::StepFloats() const {
  const MlaConfig& a = config_.mla;
  const size_t head = 2 * a.kv_rank + a.nope_dim + a.rope_dim + a.value_dim;
  const size_t row = 6 * config_.hidden + 2 * config_.mlp_width + a.q_rank + (a.heads + 1) * head +
                     2 * target_.config.vocabulary + config_.markov_rank;
  return kMaxSequences * kSlots * row;
}

Taps Dspark::taps() const {
  Taps taps = {.layers = config_.taps,
               .lookahead = kSlots,
               .run = std::bind_front(&Dspark::FillKvCache, this)};
  std::vector matrices = {WeightRef::Bf16(checkpoint_.context)};
  for (const DsparkLayerTensors& t : checkpoint_.layers) {
    matrices.push_back(WeightRef::Bf16(t.kv_a));
    taps.kv_widths.push_back(t.kv_a.rows);
  }
  taps.cost = RowCost::OfMatMuls(matrices) + RowCost{.scratch_floats = config_.mla.rope_dim};
  return taps;
}

// Every layer makes its KV cache rows from the same context, with no norm of its own before.
void Dspark::FillKvCache(const Tile& tile) const {
  const Tensor taps = tile.Of(tile.activations.taps);
  const Tensor context = tile.scratch.Project(context_, taps, tile.precision());
  ops_.RmsNorm(context, context_gain_, config_.norm_epsilon, context);
  std::vector<float> angles;
  for (const Run& run : tile.runs) rope_table_.AppendCosSin(run.position, run.rows, angles);
  const Tensor cos_sin = tile.scratch.Upload(angles, tile.rows);
  for (const DraftLayer& layer : layers_) {
    const Scratch::Scope scope(tile.scratch);
    const Tensor entries = tile.scratch.Project(layer.kv_a, context, tile.precision());
    FinishEntries(layer, cos_sin, entries);
    for (const Run& run : tile.runs) {
      run.sequence->WriteKvCache(run.sequence->kv_layers() - layer.from_end, run.position,
                                 run.Of(entries));
    }
  }
}

void Dspark::FinishEntries(const DraftLayer& layer, const Tensor& cos_sin,
                           const Tensor& entries) const {
  const Tensor latent = entries.Cols(0, config_.mla.kv_rank);
  ops_.RmsNorm(latent, layer.kv_gain, config_.norm_epsilon, latent);
  ops_.Rope(entries, 1, cos_sin, {Pairing::kNeighbours});
}

std::vector<Dspark::Proposal> Dspark::Propose(std::span<const Draftee> sequences) {
  SLUICE_CHECK(!sequences.empty() && sequences.size() <= kMaxSequences);
  const Scratch::Scope step(scratch_);
  const size_t head_block = HeadBlock(target_.config.layers);
  std::optional<Weights> head = store_.GetSpine(head_block);  // Starts the read, if it is streamed.
  const Tensor hidden = Inputs(sequences);
  std::vector<float> angles;
  for (const Draftee& draftee : sequences)
    rope_table_.AppendCosSin(draftee.sequence->tokens().size(), kSlots, angles);
  const Tensor cos_sin = scratch_.Upload(angles, hidden.rows);

  for (const DraftLayer& layer : layers_) {
    const Scratch::Scope scope(scratch_);
    ops_.Add(Attend(layer, sequences, cos_sin, Normed(hidden, layer.attention_gain)), hidden, 1);
    ops_.Add(Mlp(layer, Normed(hidden, layer.mlp_gain)), hidden, 1);
  }
  const Tensor result = Normed(hidden, final_gain_);
  while (!(head = store_.GetSpine(head_block))) store_.reader().AwaitAny(0.05);
  const Tensor logits = scratch_.Project((*head)(target_.architecture.head), result);

  std::vector<Proposal> proposals;
  for (const Draftee& draftee : sequences) {
    const size_t row = proposals.size() * kSlots;
    proposals.push_back(Choose(draftee, result.Rows(row, kSlots), logits.Rows(row, kSlots)));
  }
  return proposals;
}

Tensor Dspark::Normed(const Tensor& x, const Tensor& gain) {
  const Tensor out = scratch_.Take(x.rows, x.cols);
  ops_.RmsNorm(x, gain, config_.norm_epsilon, out);
  return out;
}

// Returns kSlots embeddings for each sequence: its anchor's, and then the mask token's.
Tensor Dspark::Inputs(std::span<const Draftee> sequences) {
  std::vector<TensorRef> lookups = {target_.architecture.embedding.Row(config_.mask_token)};
  std::vector<uint32_t> rows(sequences.size() * kSlots);
  for (size_t i = 0; i < sequences.size(); ++i) {
    rows[i * kSlots] = static_cast<uint32_t>(lookups.size());
    lookups.push_back(target_.architecture.embedding.Row(sequences[i].anchor));
  }
  const Tensor hidden = scratch_.Take(rows.size(), config_.hidden);
  const Scratch::Scope scope(scratch_);
  ops_.GatherRows(scratch_.Upload(store_.ReadFloats(lookups), lookups.size()), rows, hidden);
  return hidden;
}

Tensor Dspark::Attend(const DraftLayer& layer, std::span<const Draftee> sequences,
                      const Tensor& cos_sin, const Tensor& x) {
  const MlaConfig& a = config_.mla;
  const Tensor factor = scratch_.Project(layer.q_a, x);
  ops_.RmsNorm(factor, layer.q_gain, config_.norm_epsilon, factor);
  const Tensor query = scratch_.Project(layer.q_b, factor);
  ops_.Rope(query, a.heads, cos_sin, {Pairing::kNeighbours});
  const Tensor entries = scratch_.Project(layer.kv_a, x);
  FinishEntries(layer, cos_sin, entries);

  const LatentHeads heads = {ops_, scratch_, a, layer.kv_b, Precision::kFloat32};
  const Tensor absorbed = heads.AbsorbKeys(query);
  const Tensor attended = scratch_.Take(x.rows, absorbed.cols);
  for (size_t i = 0; i < sequences.size(); ++i) {
    const Sequence& sequence = *sequences[i].sequence;
    const size_t position = sequence.tokens().size();
    sequence.WriteKvCache(sequence.kv_layers() - layer.from_end, position,
                          entries.Rows(i * kSlots, kSlots));
    // The slots all see each other, so they are passed as further heads of the last position.
    const auto as_one_row = [&](const Tensor& all) {
      return Tensor{all.row(i * kSlots), 1, kSlots * all.cols, kSlots * all.cols};
    };
    const std::vector<Tensor> cache = sequence.KvCache(sequence.kv_layers() - layer.from_end);
    ops_.Attention({.heads = kSlots * a.heads,
                    .absorbed = as_one_row(absorbed),
                    .query = as_one_row(query),
                    .cache = cache,
                    .first_position = position + kSlots - 1,
                    .scale = rope_table_.score_factor() /
                             std::sqrt(static_cast<float>(a.nope_dim + a.rope_dim)),
                    .out = as_one_row(attended)});
  }
  return scratch_.Project(layer.out, heads.ExpandValues(attended));
}

Tensor Dspark::Mlp(const DraftLayer& layer, const Tensor& x) {
  const Tensor gate = scratch_.Project(layer.gate, x);
  ops_.Glu(gate, scratch_.Project(layer.up, x), {});
  return scratch_.Project(layer.down, gate);
}

// Chooses slot by slot, since the Markov term and the confidence both depend on the token before.
Dspark::Proposal Dspark::Choose(const Draftee& draftee, const Tensor& hidden,
                                const Tensor& logits) {
  Proposal proposal;
  std::vector<float> row(logits.cols), features;
  TokenId previous = draftee.anchor;
  for (size_t slot = 0; slot < kSlots; ++slot) {
    const Scratch::Scope scope(scratch_);
    const std::vector<float> code = Widened(markov_in_.Rows(previous, 1));
    ops_.Add(scratch_.Project(markov_out_, scratch_.Upload(code, 1)), logits.Rows(slot, 1), 1);
    ops_.Download(logits.Rows(slot, 1), row);

    features.resize(hidden.cols);
    ops_.Download(hidden.Rows(slot, 1), features);
    features.insert(features.end(), code.begin(), code.end());
    const float odds = std::inner_product(features.begin(), features.end(), confidence_.begin(),
                                          confidence_.back());
    previous = draftee.choose(row);
    proposal[slot] = {previous, 1 / (1 + std::exp(-odds))};
  }
  return proposal;
}

}  // namespace sluice
