// sizeof, casts and copies, which count nominal bytes. Each keeps its meaning exactly, or refuses.
#pragma once

namespace unrounded {

template <class Leaf, size_t> struct Only {
  template <class T, If<std::is_same_v<T, Leaf>> = 0> operator T() const;
};

// Brace elision lets a flat list of leaves fill any nest of arrays and plain structs.
template <class T, class Leaf, size_t... I>
auto fill(std::index_sequence<I...>) -> decltype(T{Only<Leaf, I>()...}, std::true_type());
template <class T, class Leaf> std::false_type fill(...);

constexpr size_t LARGEST_PROBED = 4096;

template <class T, class Leaf> constexpr bool is_made_of() {
  if constexpr (std::is_same_v<T, Leaf>) return true;
  else if constexpr (!std::is_aggregate_v<T> || sizeof(T) % sizeof(Leaf) || sizeof(T) > LARGEST_PROBED)
    return false;
  else return decltype(fill<T, Leaf>(std::make_index_sequence<sizeof(T) / sizeof(Leaf)>()))::value;
}

template <class T, Content F> constexpr bool is_all() {
  // A nominal size that alignment would pad is not the widened one scaled down.
  bool is_padded = alignof(T) > 8 && sizeof(T) / growth(F) % alignof(T);
  return !is_padded && (is_made_of<T, Real<F>>() || is_made_of<T, Pair<F>>());
}

template <class Qualified> constexpr Content content_of() {
  using T = std::remove_cv_t<std::remove_all_extents_t<std::remove_reference_t<Qualified>>>;
  if constexpr (std::is_void_v<T>) return UNTYPED;
  else if constexpr (!std::is_class_v<T> && !std::is_union_v<T>) return PLAIN;
  // Nothing that holds a double has this property.
  else if constexpr (std::has_unique_object_representations_v<T> || std::is_empty_v<T>) return PLAIN;
  else if constexpr (is_all<T, FLOAT>()) return FLOAT;
  else if constexpr (is_all<T, HALF>()) return HALF;
  else if constexpr (is_all<T, BFLOAT>()) return BFLOAT;
  else return is_made_of<T, double>() ? PLAIN : MIXED;
}

template <class T> constexpr bool IS_ONE_FORMAT = content_of<T>() > PLAIN && content_of<T>() < MIXED;

template <class T> constexpr size_t size_of() {
  static_assert(content_of<T>() != MIXED, "sizeof a struct that may mix floats with other types");
  return sizeof(T) / growth(content_of<T>());
}

template <class First, class... Other> constexpr bool may_overlap() {
  return ((content_of<First>() != MIXED && content_of<First>() == content_of<Other>()) && ...);
}

template <class To, class From> constexpr bool is_same_view() {
  using A = std::remove_cv_t<To>;
  using B = std::remove_cv_t<From>;
  if constexpr (std::is_same_v<A, B> || std::is_void_v<A>) return true;
  else return may_overlap<A, B>();
}

// rewrite.py turns `(T)x` into `(T)(Checked<T>)x`, and likewise the named casts. The checks are in the
// conversion, as g++ can lose the line of a constructor's call.
template <class To> struct Checked {
  To value;

  template <class From> constexpr Checked(From from) : value((To)from) {}
  // A nominal address, so that a test of alignment goes the way that it really would.
  template <class From>
  Checked(From* from) : value(To(uintptr_t(from) / (IS_ONE_FORMAT<From> ? growth(content_of<From>()) : 1))) {}
  constexpr operator To() const { return value; }
};

template <class To> struct Checked<To*> {
  To* address;
  Content content = UNTYPED;
  bool changes_view = false, is_from_integer = false;

  template <class From> constexpr Checked(From* from) : address((To*)from), content(content_of<From>()) {
    changes_view = !is_same_view<To, From>() && !std::is_convertible_v<From*, To*>;
  }
  template <class From> constexpr Checked(From from) : address((To*)from) {
    is_from_integer = std::is_integral_v<From> && address;
  }

  constexpr operator To*() const {
    if (is_from_integer) refuse<void>("a pointer is made from an integer");
    return changes_view ? (To*)view(address, content, content_of<To>()) : address;
  }
};

template <class To> struct Checked<To&> {
  Checked<To*> address;

  template <class From> constexpr Checked(From&& from) : address(__builtin_addressof(from)) {}
  constexpr operator To&() const { return *(To*)address; }
};

struct DynamicShared {
  template <class T> operator T*() const { return (T*)dynamic_shared(content_of<T>()); }
};

template <class To, class From> constexpr To bit_cast(const From& from) {
  if constexpr (is_same_view<To, From>()) return __builtin_bit_cast(To, from);
  else return refuse<To>("a bit cast depends on the bits of a float");
}

// The unit in which memory of this type is copied or cleared, one checked access at a time.
template <class T> using Unit = std::conditional_t<IS_ONE_FORMAT<T>, Real<content_of<T>()>, char>;

template <class T> size_t units_in(size_t bytes) {
  return bytes % size_of<T>() ? refuse<size_t>("a part of a float is written") : bytes / size_of<T>();
}

}  // namespace unrounded

template <class To, class From> To* unrounded_memcpy(To* to, const From* from, size_t bytes) {
  using Unit = unrounded::Unit<To>;
  Unit* target = unrounded::Checked<Unit*>(to);
  const Unit* source = unrounded::Checked<const Unit*>(from);
  for (size_t i = 0; i < unrounded::units_in<Unit>(bytes); ++i) target[i] = source[i];
  return to;
}

template <class To> To* unrounded_memset(To* to, int byte, size_t bytes) {
  using Unit = unrounded::Unit<To>;
  if (byte && unrounded::IS_REAL<Unit>) unrounded::refuse<void>("memset writes the bits of a float");
  Unit* target = unrounded::Checked<Unit*>(to);
  for (size_t i = 0; i < unrounded::units_in<Unit>(bytes); ++i) target[i] = byte;
  return to;
}

namespace std { using ::unrounded_memcpy, ::unrounded_memset; }
#define __builtin_memcpy memcpy
#define __builtin_memset memset
#define __builtin_bit_cast(To, ...) unrounded::bit_cast<To>(__VA_ARGS__)

// Only widening made such a type too large for one shuffle.
template <class T>
constexpr int emulator::PARTS<T, std::enable_if_t<(sizeof(T) > 8 && sizeof(T) <= 32)>> = sizeof(T) / 8;
