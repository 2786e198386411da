find_package(OpenSSL REQUIRED COMPONENTS Crypto)
pkg_check_modules(CODECS REQUIRED IMPORTED_TARGET libexif libjpeg libpng libwebp)

sluice_library(image FUZZED
  SOURCES data_url.cc image_file.cc jpeg.cc orientation.cc picture.cc png.cc resize.cc webp.cc
  PUBLIC sluice_io
  PRIVATE OpenSSL::Crypto PkgConfig::CODECS)
