sluice_library(api FUZZED COLD
  SOURCES exchange.cc lexicon.cc passage.cc query.cc query_memory.cc reply.cc reply_text.cc
          token_score.cc
          dialects/anthropic_request.cc dialects/anthropic_response.cc dialects/block_responder.cc
          dialects/call.cc dialects/chat_rules.cc dialects/fault.cc dialects/fields.cc
          dialects/lookups.cc dialects/openai_request.cc dialects/openai_response.cc
          dialects/openai_scores.cc dialects/openai_stream.cc dialects/responses_request.cc
          dialects/responses_response.cc
  PUBLIC sluice_engine sluice_grammar nlohmann_json::nlohmann_json)
