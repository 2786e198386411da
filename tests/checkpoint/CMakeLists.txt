add_subdirectory(../oracle oracle)
