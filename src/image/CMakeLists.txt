pkg_check_modules(CODECS REQUIRED IMPORTED_TARGET libexif libjpeg libpng libwebp)

sluice_library(image FUZZED PUBLIC sluice_os PRIVATE PkgConfig::CODECS)
