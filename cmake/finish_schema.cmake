# Script: turns flatc's header, INPUT, into OUTPUT.h and OUTPUT.inc. The types that clarinet/types.hpp declares
# give way to checks of those, and the union's large functions move out of line.
cmake_minimum_required(VERSION 4.4)
file(READ ${INPUT} text)

foreach(name DType Format Role Fitting ImageFilter)
  string(REGEX MATCH "enum class ${name} : uint8_t {[^}]*};" declaration "${text}")
  string(REGEX MATCHALL "[A-Za-z0-9]+ = [0-9]+" checks "${declaration}")
  list(TRANSFORM checks REPLACE "(.*) = (.*)" "static_cast<int>(${name}::\\1) == \\2")
  list(JOIN checks " && " checks)
  string(REPLACE "${declaration}" "static_assert(${checks});" text "${text}")
endforeach()
string(REGEX REPLACE "struct PreprocessingDef : [^\n]*\n(  [^\n]*\n)*};" "" text "${text}")
string(REPLACE "\nnamespace clarinet {" "\n#include \"clarinet/types.hpp\"\nnamespace CLARINET_API clarinet {" text "${text}")

string(REGEX MATCH "inline void \\*OpUnion::UnPack.*\n  type = Op::NONE;\n}\n" functions "${text}")
string(REPLACE "${functions}" "" text "${text}")
string(REPLACE "inline " "" functions "${functions}")
file(WRITE ${OUTPUT}.h "${text}")
file(WRITE ${OUTPUT}.inc "#include \"clarinet/model_generated.h\"\nnamespace clarinet::schema {\n${functions}}\n")
