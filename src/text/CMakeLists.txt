# Each line "0041 005A U" of the Unicode table becomes the initialiser "{0x0041, 0x005A, U},".
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS unicode_classes.txt)
file(STRINGS unicode_classes.txt ranges REGEX "^[0-9A-F]")
list(TRANSFORM ranges REPLACE "^([0-9A-F]+) ([0-9A-F]+) ([A-Z]+)$" "{0x\\1, 0x\\2, \\3},")
list(JOIN ranges "\n" ranges)
file(CONFIGURE OUTPUT unicode_classes.inc CONTENT "${ranges}\n")

pkg_check_modules(PCRE2 REQUIRED IMPORTED_TARGET libpcre2-8)
pkg_check_modules(UTF8PROC REQUIRED IMPORTED_TARGET libutf8proc)

sluice_library(text FUZZED
  SOURCES char_class.cc chat_encoder.cc chat_format.cc chat_request.cc chat_template.cc json.cc
          json_field.cc json_parser.cc json_printer.cc markup.cc merger.cc output_parser.cc
          special_names.cc splitter.cc stop_strings.cc terminal.cc text_file.cc tiktoken.cc
          tiktoken_files.cc token_table.cc tokenize_line.cc tokenizer.cc turn_closer.cc turn_marks.cc
          turn_parser.cc utf8.cc
          roles/jinja_lexer.cc roles/role_format.cc roles/role_parser.cc roles/role_style.cc
          roles/template_outline.cc
          tokenizer_json/json_scheme.cc tokenizer_json/merge_list.cc tokenizer_json/pre_tokenizer.cc
  PUBLIC sluice_image
  PRIVATE PkgConfig::PCRE2 PkgConfig::UTF8PROC)
target_include_directories(sluice_text PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
