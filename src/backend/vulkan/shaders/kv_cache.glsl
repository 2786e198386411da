// Where an entry of the paged KV cache lies, for a job whose tail has the addresses of all blocks.
// It follows PlaceOfEntry in backend/sparse_attention.h.

uint64_t EntryAddress(uint entry, uint period, uint stride) {
  const uint last = (entry + 1) * period - 1;
  return AddressInTail(2 * (last / 128)) + 4 * (last % 128 / period * stride);
}
