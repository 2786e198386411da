// Tells chat templates apart by what they would do, without running them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace sluice {

struct TemplateOutline {
  uint64_t fingerprint = 0;  // 0 if the template cannot be lexed.
  // Fine-tunes change the next two fields and keep the format, so the fingerprint leaves them out.
  std::string default_system_message;  // It is found only between ChatML's markers.
  bool starts_with_bos = false;
};

// Searching a template for markers cannot show that it renders a known format: one more line end or
// filter gives another prompt. So a template is known by a hash of all of it, taken after removing
// the differences that cannot change its output: line ends, comments, spacing that Jinja drops, the
// kind of quotes, x['y'] for x.y, how output is split over tags, and {% generation %} tags.
TemplateOutline OutlineOf(std::string_view jinja);

}  // namespace sluice
