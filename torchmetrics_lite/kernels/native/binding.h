// Making a C++ function a function of the extension: `const Export<sum_errors> exported("sum_errors");`
//
// Its parameters may be View, int64_t, double, bool, std::string_view (of `bytes`), PyObject*, and std::optional of
// those for None. It returns an Object. An argument of any other kind is declined.
#pragma once

#include <new>
#include <optional>
#include <stdexcept>
#include <string_view>
#include <tuple>
#include <vector>

#include "view.h"

std::vector<PyMethodDef>& exported_functions();

template <class T>
T argument(PyObject* given) {
  if constexpr (std::is_same_v<T, PyObject*>) {
    return given;
  } else if constexpr (std::is_same_v<T, View>) {
    return View(given);
  } else if constexpr (std::is_same_v<T, bool>) {
    require(PyBool_Check(given));
    return given == Py_True;
  } else if constexpr (std::is_same_v<T, int64_t>) {
    require(PyLong_Check(given));
    int overflow;
    int64_t value = PyLong_AsLongLongAndOverflow(given, &overflow);
    require(!overflow);
    return value;
  } else if constexpr (std::is_same_v<T, double>) {
    return PyFloat_Check(given) ? PyFloat_AsDouble(given) : static_cast<double>(argument<int64_t>(given));
  } else if constexpr (std::is_same_v<T, std::string_view>) {
    require(PyBytes_Check(given));
    return {PyBytes_AsString(given), static_cast<size_t>(PyBytes_Size(given))};
  } else {
    return given == Py_None ? T() : T(argument<typename T::value_type>(given));
  }
}

// What `job` returns, or what it throws as Python expects it.
template <class Job>
PyObject* for_python(Job job) {
  try {
    return job().release();
  } catch (const Declined&) {
    Py_RETURN_NOTIMPLEMENTED;
  } catch (const Raised&) {
    return nullptr;
  } catch (const std::bad_alloc&) {
    return PyErr_NoMemory();
  } catch (const std::length_error&) {
    return PyErr_NoMemory();
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
    return nullptr;
  }
}

// Python's table of methods has one type for functions of all signatures.
template <class Function>
PyCFunction as_method(Function function) {
  return reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(function));
}

template <auto function>
class Export {
 public:
  explicit Export(const char* name) {
    exported_functions().push_back({name, as_method(entry), METH_FASTCALL, nullptr});
  }

 private:
  static PyObject* entry(PyObject*, PyObject* const* given, Py_ssize_t count) {
    return for_python([=] { return with_arguments(function, given, count); });
  }

  template <class... Parameters>
  static Object with_arguments(Object (*)(Parameters...), PyObject* const* given, Py_ssize_t count) {
    if (count != sizeof...(Parameters)) {
      PyErr_Format(PyExc_TypeError, "the loop takes %zu arguments, not %zd", sizeof...(Parameters), count);
      throw Raised{};
    }
    return converted<std::decay_t<Parameters>...>(given, std::index_sequence_for<Parameters...>());
  }

  template <class... Types, size_t... places>
  static Object converted([[maybe_unused]] PyObject* const* given, std::index_sequence<places...>) {
    return function(argument<Types>(given[places])...);
  }
};
