// Python's objects, through the stable ABI. Nothing here may be used without the GIL.
#pragma once

#include <Python.h>

#include <cstdint>
#include <initializer_list>
#include <utility>

// Thrown for an input that a loop does not take. Python gets NotImplemented, and runs the definition instead.
struct Declined {};

// Thrown when a call into Python has raised an exception, which then reaches the caller.
struct Raised {};

inline void require(bool condition) {
  if (!condition) throw Declined{};
}

// A reference that is given up when it goes out of scope.
class Object {
 public:
  // Takes over the result of a call into Python.
  explicit Object(PyObject* made) : held(made) {
    if (!held) throw Raised{};
  }
  Object(const Object& other) : held(other.held) { Py_INCREF(held); }
  Object(Object&& other) noexcept : held(std::exchange(other.held, nullptr)) {}
  Object& operator=(Object other) noexcept {
    std::swap(held, other.held);
    return *this;
  }
  ~Object() { Py_XDECREF(held); }

  static Object borrowed(PyObject* object) {
    Py_XINCREF(object);
    return Object(object);
  }
  PyObject* get() const { return held; }
  PyObject* release() { return std::exchange(held, nullptr); }

 private:
  PyObject* held;
};

// A string that is made once, for the name of an attribute or a key. Declare it `static`, inside a function.
struct Name {
  explicit Name(const char* text) : string(Object(PyUnicode_InternFromString(text)).release()) {}
  PyObject* string;
};

inline Object none() { return Object::borrowed(Py_None); }
inline Object boolean(bool value) { return Object(PyBool_FromLong(value)); }
inline Object integer(int64_t value) { return Object(PyLong_FromLongLong(value)); }
inline Object real(double value) { return Object(PyFloat_FromDouble(value)); }

inline Object tuple(std::initializer_list<Object> items) {
  Object made(PyTuple_New(static_cast<Py_ssize_t>(items.size())));
  Py_ssize_t place = 0;
  for (Object item : items) PyTuple_SetItem(made.get(), place++, item.release());
  return made;
}

inline Object list_of(Object item) {
  Object made(PyList_New(1));
  PyList_SetItem(made.get(), 0, item.release());
  return made;
}

// A dict, such as the parts of a batch.
struct Dict : Object {
  Dict() : Object(PyDict_New()) {}
  Dict& set(const Name& key, const Object& value) {
    if (PyDict_SetItem(get(), key.string, value.get()) < 0) throw Raised{};
    return *this;
  }
};

// Lets other threads run Python until it goes out of scope. That costs time too, so small work keeps the GIL.
class WithoutGil {
 public:
  explicit WithoutGil(bool large = true) : state(large ? PyEval_SaveThread() : nullptr) {}
  WithoutGil(const WithoutGil&) = delete;
  ~WithoutGil() {
    if (state) PyEval_RestoreThread(state);
  }

 private:
  PyThreadState* state;
};
