sluice_test(grammar SOURCES call_grammar_test.cc grammar_test.cc keywords_test.cc pattern_test.cc
            LIBRARIES sluice_grammar)

sluice_fuzzer(pattern pattern_fuzzer.cc sluice_grammar)
sluice_fuzzer(schema schema_fuzzer.cc sluice_grammar)
