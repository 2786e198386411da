sluice_library(compare COLD SOURCES compare.cc estimate.cc twin_model.cc PUBLIC sluice_engine)
