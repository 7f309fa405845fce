// The Python module, in an embedded interpreter; python_trees.py makes the calls. An input is the
// text of a tree, or else a whole wire message, whose hints choose the Python types.
#include <Python.h>
#include <sanitizer/lsan_interface.h>

#include <filesystem>
#include <fstream>
#include <memory>

#include "tests/fuzz/findings.h"
#include "tests/fuzz/formats.h"
#include "tests/fuzz/targets.h"
#include "tests/support/support.h"

namespace tensorwire::fuzz {
namespace {

using Object = std::unique_ptr<PyObject, decltype(&Py_DecRef)>;

constexpr const char* kTreeKey = "tensorwire.tree";

Object checked(PyObject* result) {
  if (result == nullptr) PyErr_Print();
  require(result != nullptr, "Python raised the exception above");
  return {result, Py_DecRef};
}

PyObject* start_python() {
#ifdef __SANITIZE_ADDRESS__
  const __lsan::ScopedDisabler imports_are_never_freed;
#endif
  std::ifstream paths(std::filesystem::canonical("/proc/self/exe").replace_filename("fuzz.paths"));
  std::string interpreter;
  std::string modules;
  require(std::getline(paths, interpreter) && std::getline(paths, modules), "no fuzz.paths");
  setenv("PYTHONPATH", modules.c_str(), 1);
  setenv("PYTHONMALLOC", "malloc", 1);
  setenv("OPENBLAS_NUM_THREADS", "1", 1);
  PyConfig config;
  PyConfig_InitPythonConfig(&config);
  config.install_signal_handlers = 0;
  config.write_bytecode = 0;
  PyConfig_SetBytesString(&config, &config.program_name, interpreter.c_str());
  require(PyStatus_Exception(Py_InitializeFromConfig(&config)) == 0, "Python does not start");
  PyConfig_Clear(&config);
  return checked(PyImport_ImportModule("python_trees")).release();
}

PyObject* driver() {
  static PyObject* const module = start_python();
  return module;
}

// With a tensor for each one-letter name in the text.
std::string message_with_tree(std::string_view text) {
  Message message;
  message.metadata()[kTreeKey] = text;
  for (size_t at = 0; at + 4 < text.size(); ++at) {
    const std::string_view name = text.substr(at + 4, 1);
    const bool named = text.substr(at, 4) == "Ts1:" || text.substr(at, 4) == "Bs1:";
    if (named && !message.contains(name)) message.add(name, test::iota<uint8_t>({70}));
  }
  try {
    return wire::encode(message, test::standard_registry()).copy_to_string();
  } catch (const Error&) {
    return {};
  }
}

bool read_tree(std::string_view input) {
  const std::string bytes =
      input.starts_with('1') ? message_with_tree(input) : with_repaired_sums(input);
  const Object data = checked(PyBytes_FromStringAndSize(bytes.data(), std::ssize(bytes)));
  return checked(PyObject_CallMethod(driver(), "read", "O", data.get())).get() == Py_True;
}

std::vector<std::string> tree_seeds() {
  const Object messages = checked(PyObject_CallMethod(driver(), "seeds", nullptr));
  std::vector<std::string> seeds;
  for (Py_ssize_t index = 0; index < PyList_Size(messages.get()); ++index) {
    PyObject* item = PyList_GetItem(messages.get(), index);
    const std::string bytes(PyBytes_AsString(item), static_cast<size_t>(PyBytes_Size(item)));
    const Message message = wire::decode(Buffer::copy(bytes), test::standard_registry());
    const auto tree = message.metadata().find(kTreeKey);
    if (tree != message.metadata().end()) seeds.push_back(tree->second);
    if (!message.empty()) seeds.push_back(bytes);
  }
  return seeds;
}

}  // namespace

Target python_target() { return {"python-tree", read_tree, tree_seeds}; }

}  // namespace tensorwire::fuzz
