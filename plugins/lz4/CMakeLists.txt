tensorwire_ship_plugin(lz4 lz4.cc)
target_link_libraries(tensorwire_plugin_lz4 PRIVATE PkgConfig::lz4)
