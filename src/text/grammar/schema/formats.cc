#include "text/grammar/schema/formats.h"

#include <functional>
#include <map>

#include <fmt/format.h>

namespace sluice {
namespace {

// RFC 3339, without leap seconds and the year 0, which most readers refuse.
constexpr std::string_view kDatePattern =
    "(?!0000)([0-9]{4}-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|"
    "(0[13578]|1[02])-31)|"
    "([0-9]{2}(0[48]|[2468][048]|[13579][26])|([02468][048]|[13579][26])00)-02-29)";
constexpr std::string_view kTimePattern =
    R"(([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9](\.[0-9]{1,9})?)"
    "(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])";
// RFC 3339's appendix A, in which ISO 8601 also lets units between two others be left out.
constexpr std::string_view kDurationPattern =
    "P([0-9]{1,9}W|(?!$)([0-9]{1,9}Y)?([0-9]{1,9}M)?([0-9]{1,9}D)?"
    "(T(?!$)([0-9]{1,9}H)?([0-9]{1,9}M)?([0-9]{1,9}S)?)?)";
constexpr std::string_view kIpv4Pattern =
    R"(((25[0-5]|2[0-4][0-9]|1[0-9]{2}|[1-9]?[0-9])\.){3}(25[0-5]|2[0-4][0-9]|1[0-9]{2}|[1-9]?[0-9]))";
// RFC 1123. The last label begins with a letter, so that a name is no address.
constexpr std::string_view kHostPattern =
    R"(([A-Za-z0-9]([A-Za-z0-9-]{0,61}[A-Za-z0-9])?\.)*[A-Za-z]([A-Za-z0-9-]{0,61}[A-Za-z0-9])?)";
constexpr std::string_view kPointerPattern = "(/([^/~]|~[01])*)*";
constexpr std::string_view kEscapedByte = "%[0-9A-Fa-f]{2}";
// The characters beyond ASCII that RFC 3987 allows, in the first three planes.
constexpr std::string_view kInternational =
    R"(\u00A0-\uD7FF\uF900-\uFDCF\uFDF0-\uFFEF\u{10000}-\u{1FFFD}\u{20000}-\u{2FFFD})";

// RFC 3986, section 3.2.2.
std::string Ipv6Pattern() {
  const std::string group = "[0-9A-Fa-f]{1,4}";
  const std::string last_two = fmt::format("({0}:{0}|{1})", group, kIpv4Pattern);
  std::string pattern = fmt::format("({}:){{6}}{}", group, last_two);
  for (int before = 0; before <= 7; ++before) {
    const std::string head =
        before == 0 ? "" : fmt::format("(({0}:){{0,{1}}}{0})?", group, before - 1);
    const std::string tail = before <= 5 ? fmt::format("({}:){{{}}}{}", group, 5 - before, last_two)
                             : before == 6 ? group
                                           : "";
    pattern += fmt::format("|{}::{}", head, tail);
  }
  return "(" + pattern + ")";
}

// RFC 3986, section 3 and, with `relative`, section 4.1. `more` are further unreserved characters.
std::string UriPattern(bool relative, std::string_view more) {
  const auto chars = [&](std::string_view others) {
    return fmt::format(R"(([A-Za-z0-9._~!$&'()*+,;=\-{}{}]|{}))", more, others, kEscapedByte);
  };
  const std::string authority = fmt::format(R"(//({}*@)?(\[{}\]|{}*)(:[0-9]*)?(/{}*)?)", chars(":"),
                                            Ipv6Pattern(), chars(""), chars(":@/"));
  const std::string scheme = "[A-Za-z][A-Za-z0-9+.-]*:";
  std::string start = fmt::format("({}){}{}|{}(?!//){}*", scheme, relative ? "?" : "", authority,
                                  scheme, chars(":@/"));
  if (relative) start += fmt::format("|(?!//){}*(/{}*)?", chars("@"), chars(":@/"));
  return fmt::format(R"(({0})(\?{1}*)?(#{1}*)?)", start, chars(":@/?"));
}

// RFC 5321's mailbox, with an unquoted local part and a domain that has a dot.
std::string EmailPattern(std::string_view more) {
  return fmt::format(R"([{0}]+(\.[{0}]+)*@(?=.*\.){1})",
                     fmt::format(R"(A-Za-z0-9!#$%&'*+/=?^_`{{|}}~\-{})", more), kHostPattern);
}

// RFC 6570, section 2.
std::string UriTemplatePattern() {
  const std::string variable = R"([A-Za-z0-9_]+(\.[A-Za-z0-9_]+)*(:[1-9][0-9]{0,2}|\*)?)";
  return fmt::format(R"(([!#$&(-;=?-\[\]_a-z~]|{0}|\{{[+#./;?&]?{1}(,{1})*\}})*)", kEscapedByte,
                     variable);
}

// RFC 9562. An empty `version` stands for any, with any variant.
std::string UuidPattern(std::string_view version) {
  const std::string_view digit = "[0-9A-Fa-f]";
  return fmt::format("{0}{{8}}-{0}{{4}}-{1}{0}{{3}}-{2}{0}{{3}}-{0}{{12}}", digit,
                     version.empty() ? digit : version, version.empty() ? digit : "[89ABab]");
}

std::map<std::string, StringFormat, std::less<>> AllStringFormats() {
  std::map<std::string, StringFormat, std::less<>> formats = {{"regex", {}}, {"idn-hostname", {}}};
  const auto add = [&](const std::string& name, std::string_view narrow, std::string wide = "",
                       uint32_t max_length = UINT32_MAX) {
    formats[name] = {fmt::format("^({})$", narrow), std::move(wide), max_length};
  };
  add("date", kDatePattern, R"(^\d{4}-\d\d-\d\d$)");
  add("time", kTimePattern, R"(^\d\d:)");
  add("date-time", fmt::format("{}T{}", kDatePattern, kTimePattern), R"(^\d{4}-\d\d-\d\d[^\n])");
  add("duration", kDurationPattern, "^[+-]?P");
  add("email", EmailPattern(""), "@", 254);
  add("idn-email", EmailPattern(kInternational), "@", 254);
  add("hostname", kHostPattern, "^[^:/@ ]+$", 253);
  add("ipv4", kIpv4Pattern, R"(^[\d.]+$)");
  add("ipv6", Ipv6Pattern(), ":");
  add("uri", UriPattern(false, ""), ":");
  add("uri-reference", UriPattern(true, ""));
  add("iri", UriPattern(false, kInternational), ":");
  add("iri-reference", UriPattern(true, kInternational));
  add("uri-template", UriTemplatePattern());
  add("json-pointer", kPointerPattern, "^(/|$)");
  // The jsonschema package refuses a digit after any zero in the count.
  add("relative-json-pointer", fmt::format("(0|[1-9]+0?)(#|{})", kPointerPattern), R"(^\d)");
  add("uuid", UuidPattern(""), "^[^]{8}-[^]{4}-");
  // Draft 3 has the first two names, and pydantic the others.
  formats["host-name"] = formats["hostname"];
  formats["ip-address"] = formats["ipv4"];
  for (const std::string version : {"1", "3", "4", "5", "6", "7", "8"})
    add("uuid" + version, UuidPattern(version));
  add("ipvanyaddress", fmt::format("{}|{}", kIpv4Pattern, Ipv6Pattern()));
  return formats;
}

}  // namespace

const StringFormat* FindStringFormat(std::string_view name) {
  static const auto formats = AllStringFormats();
  const auto found = formats.find(name);
  return found == formats.end() ? nullptr : &found->second;
}

}  // namespace sluice
