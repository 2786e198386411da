pkg_check_modules(CODECS REQUIRED IMPORTED_TARGET libexif libjpeg libpng libwebp)
# Only Debian gives giflib a pkg-config file.
find_package(GIF 5.1 REQUIRED)

sluice_library(image FUZZED PUBLIC sluice_os PRIVATE PkgConfig::CODECS GIF::GIF)
