sluice_test(text
  SOURCES call_forms_test.cc chat_template_test.cc chat_test.cc encoding_test.cc golden_test.cc
          layouts_test.cc roles_test.cc slips_test.cc stop_strings_test.cc tokenizer_test.cc
  LIBRARIES sluice_text)

sluice_fuzzer(chat_request chat_request_fuzzer.cc sluice_text)
sluice_fuzzer(output_parser output_parser_fuzzer.cc sluice_text)
sluice_fuzzer(tokenizer tokenizer_fuzzer.cc sluice_text)
