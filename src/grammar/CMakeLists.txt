sluice_library(grammar FUZZED COLD
  SOURCES grammar.cc json_syntax.cc matcher.cc number_range.cc schema.cc schema_compiler.cc
          token_filter.cc turn_grammar.cc
  PUBLIC sluice_text)
