// Tells unrounded.py what each of a kernel's parameters points to.
#pragma once

namespace unrounded {

template <class T, class = void> constexpr Content POINTEE = PLAIN;
template <class T> constexpr Content POINTEE<T*> = content_of<T>();
template <class T>
constexpr Content POINTEE<T, std::enable_if_t<signature::Parameter<T>::rank != 0>> =
    POINTEE<decltype(T::data)>;

template <class... P> signature::Codes<POINTEE<P>...> pointees(void (*)(P...));

}  // namespace unrounded

#define UNROUNDED_ENTRY(...)                                                           \
  EMULATOR_ENTRY(__VA_ARGS__)                                                          \
  EMULATOR_EXPORT int emulator_pointees(int* codes) {                                  \
    return emulator::copy_codes(decltype(unrounded::pointees(&__VA_ARGS__))(), codes); \
  }
