tensorwire_ship_plugin(zstd zstd.cc)
target_link_libraries(tensorwire_plugin_zstd PRIVATE PkgConfig::zstd)
