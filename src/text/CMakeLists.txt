# Each line "0041 005A U" of the Unicode table becomes the initialiser "{0x0041, 0x005A, U},".
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS tokenizer/unicode_classes.txt)
file(STRINGS tokenizer/unicode_classes.txt ranges REGEX "^[0-9A-F]")
list(TRANSFORM ranges REPLACE "^([0-9A-F]+) ([0-9A-F]+) ([A-Z]+)$" "{0x\\1, 0x\\2, \\3},")
list(JOIN ranges "\n" ranges)
file(CONFIGURE OUTPUT unicode_classes.inc CONTENT "${ranges}\n")

pkg_check_modules(PCRE2 REQUIRED IMPORTED_TARGET libpcre2-8)

sluice_library(text FUZZED FOLDERS tokenizer chat chat/calls chat/deepseek_v4 chat/kimi_k3 chat/roles
  PUBLIC sluice_image sluice_json PRIVATE PkgConfig::PCRE2 PkgConfig::UTF8PROC)
target_include_directories(sluice_text PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
sluice_library(grammar FUZZED COLD FOLDERS grammar grammar/regex grammar/schema
  PUBLIC sluice_text PRIVATE PkgConfig::UTF8PROC)
