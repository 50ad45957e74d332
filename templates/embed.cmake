# Writes OUTPUT, which defines templates::Files() to hold the text of each of SOURCES.
foreach(source IN LISTS SOURCES)
  cmake_path(GET source FILENAME name)
  file(READ ${source} text)
  string(APPEND entries "    {\"${name}\", R\"embedded(${text})embedded\"},\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"templates/templates.h\"

std::span<const shapejit::templates::File> shapejit::templates::Files() {
  static constexpr File kFiles[] = {
${entries}  };
  return kFiles;
}
")
