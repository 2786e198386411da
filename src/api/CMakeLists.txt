sluice_library(api
  SOURCES chat_rules.cc exchange.cc lexicon.cc openai_request.cc openai_response.cc query.cc
          reply.cc reply_text.cc token_score.cc
  PUBLIC sluice_engine sluice_grammar nlohmann_json::nlohmann_json)
