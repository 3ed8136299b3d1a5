// float, __half and __nv_bfloat16 as three distinct types that each hold a double.
#pragma once

#define UNROUNDED_INLINE __attribute__((always_inline)) constexpr

namespace unrounded {

template <Content F> struct Real;
using Float = Real<FLOAT>;

template <class T> constexpr Content FORMAT = PLAIN;
template <Content F> constexpr Content FORMAT<Real<F>> = F;
template <class T> constexpr bool IS_REAL = FORMAT<std::remove_cv_t<T>> != PLAIN;

// A built-in float is no number here. It can only come from a function with no widened form, which has
// already rounded, so the build must fail.
template <class T, class Bare = std::remove_cv_t<T>>
constexpr bool IS_BUILT_IN = std::is_integral_v<T> || std::is_enum_v<T> || std::is_same_v<Bare, double>;
template <class T> constexpr bool IS_NUMBER = IS_REAL<T> || IS_BUILT_IN<T>;
template <class T>
constexpr bool IS_FP8 = std::is_same_v<T, __nv_fp8_e4m3> || std::is_same_v<T, __nv_fp8_e5m2>;
template <bool Condition> using If = std::enable_if_t<Condition, int>;

UNROUNDED_INLINE double step(double value, Content format, bool moves) {
  return __builtin_is_constant_evaluated() ? value : emulator_step(value, format, moves);
}

template <class T> [[noreturn]] T refuse(const char* what) { emulator::stop(emulator::UNSUPPORTED, what); }

struct Exactly {};

template <Content F> struct Real {
  double value;

  Real() = default;
  UNROUNDED_INLINE Real(Exactly, double exact) : value(exact) {}
  template <class T, If<IS_BUILT_IN<T>> = 0> UNROUNDED_INLINE Real(T number) : value(double(number)) {
    if (!(std::is_integral_v<T> && __builtin_constant_p(number) && value >= -256 && value <= 256))
      value = step(value, F, false);
  }
  // Also the copy of a volatile one.
  template <class T, If<IS_REAL<T>> = 0> UNROUNDED_INLINE Real(const T& other) : value(other.value) {
    if (F != FLOAT && F != FORMAT<std::remove_cv_t<T>>) value = step(value, F, false);
  }
  template <class T, If<IS_FP8<T>> = 0> explicit Real(T narrow) : value(float(narrow)) {}
  Real(float) = delete;

  // A template, so that the type stays trivially copyable.
  template <class = void> Real operator=(Real other) volatile {
    value = other.value;
    return other;
  }

  UNROUNDED_INLINE operator double() const { return value; }
  operator double() const volatile { return value; }
};

// The type of arithmetic on these, of which one at least is a Real.
template <class A, class B, If<IS_NUMBER<A> && IS_NUMBER<B> && (IS_REAL<A> || IS_REAL<B>)> = 0>
using Promoted = std::conditional_t<
    std::is_same_v<A, double> || std::is_same_v<B, double>, double,
    std::conditional_t<!IS_REAL<A>, B, std::conditional_t<!IS_REAL<B> || std::is_same_v<A, B>, A, Float>>>;

// For a value that no format would round, such as a maximum.
template <class T> UNROUNDED_INLINE T exact(double value) {
  if constexpr (IS_REAL<T>) return T(Exactly(), value);
  else return value;
}

template <class T> UNROUNDED_INLINE T result(double value) { return exact<T>(step(value, FORMAT<T>, true)); }

#define UNROUNDED_ARITHMETIC(op)                                                      \
  template <class A, class B> UNROUNDED_INLINE Promoted<A, B> operator op(A a, B b) { \
    return result<Promoted<A, B>>(double(a) op double(b));                            \
  }                                                                                   \
  template <class A, class B, class = Promoted<std::remove_cv_t<A>, B>>               \
  UNROUNDED_INLINE A& operator op##=(A& a, B b) {                                     \
    a = std::remove_cv_t<A>(a op b);                                                  \
    return a;                                                                         \
  }
UNROUNDED_ARITHMETIC(+)
UNROUNDED_ARITHMETIC(-)
UNROUNDED_ARITHMETIC(*)
UNROUNDED_ARITHMETIC(/)

#define UNROUNDED_COMPARISON(op)                                                                    \
  template <class A, class B, class = Promoted<A, B>> UNROUNDED_INLINE bool operator op(A a, B b) { \
    return double(a) op double(b);                                                                  \
  }
UNROUNDED_COMPARISON(==)
UNROUNDED_COMPARISON(!=)
UNROUNDED_COMPARISON(<)
UNROUNDED_COMPARISON(<=)
UNROUNDED_COMPARISON(>)
UNROUNDED_COMPARISON(>=)

template <class T, If<IS_REAL<T>> = 0> UNROUNDED_INLINE T operator+(T x) { return x; }
template <class T, If<IS_REAL<T>> = 0> UNROUNDED_INLINE T operator-(T x) { return exact<T>(-x.value); }
template <Content F> UNROUNDED_INLINE Real<F>& operator++(Real<F>& x) { return x += 1; }
template <Content F> UNROUNDED_INLINE Real<F>& operator--(Real<F>& x) { return x -= 1; }
template <Content F> Real<F> operator++(Real<F>& x, int) { return std::exchange(x, x + 1); }
template <Content F> Real<F> operator--(Real<F>& x, int) { return std::exchange(x, x - 1); }

// The type of `c ? a : b`. C++ cannot choose between a class and a number that convert to each other, so
// rewrite.py casts both branches to this.
template <class T> struct Is {
  using type = T;
};

template <class A, class B> auto either() {
  using X = std::decay_t<A>;
  using Y = std::decay_t<B>;
  constexpr bool is_variable = std::is_lvalue_reference_v<A> && !std::is_const_v<std::remove_reference_t<A>>;
  if constexpr (std::is_same_v<A, B> && (is_variable || std::is_void_v<A>)) return Is<A>();
  else if constexpr (IS_NUMBER<X> && IS_NUMBER<Y> && (IS_REAL<X> || IS_REAL<Y>)) return Is<Promoted<X, Y>>();
  else if constexpr (std::is_pointer_v<X> && std::is_integral_v<Y>) return Is<X>();
  else if constexpr (std::is_integral_v<X> && std::is_pointer_v<Y>) return Is<Y>();
  else {
    using Chosen = decltype(true ? std::declval<A>() : std::declval<B>());
    constexpr bool is_object = std::is_lvalue_reference_v<Chosen> && std::is_class_v<X>;
    return Is<std::conditional_t<is_object, Chosen, std::decay_t<Chosen>>>();
  }
}

template <class A, class B> using Either = typename decltype(either<A, B>())::type;

// Takes the other branch's type, where that cannot be named.
struct Zero {
  template <class T> constexpr operator T() const { return T(); }
};

}  // namespace unrounded

using unrounded_float = unrounded::Float;

template <> struct std::is_floating_point<unrounded_float> : std::true_type {};
template <> struct std::is_floating_point<const unrounded_float> : std::true_type {};

#define UNROUNDED_LIMIT(name, value) \
  static constexpr unrounded::Real<F> name() { return {unrounded::Exactly(), value}; }
template <unrounded::Content F> struct std::numeric_limits<unrounded::Real<F>> {
  static constexpr unrounded::Format FORMAT = unrounded::FORMATS[F];
  static constexpr bool is_specialized = true, is_signed = true, is_integer = false, has_infinity = true;
  static constexpr int digits = FORMAT.fraction_bits + 1;

  UNROUNDED_LIMIT(min, __builtin_ldexp(1, FORMAT.least_exponent))
  UNROUNDED_LIMIT(max, FORMAT.largest)
  UNROUNDED_LIMIT(lowest, -FORMAT.largest)
  UNROUNDED_LIMIT(epsilon, __builtin_ldexp(1, -FORMAT.fraction_bits))
  UNROUNDED_LIMIT(denorm_min, __builtin_ldexp(1, FORMAT.least_exponent - FORMAT.fraction_bits))
  UNROUNDED_LIMIT(infinity, __builtin_inf())
  UNROUNDED_LIMIT(quiet_NaN, __builtin_nan(""))
};

// Scalars and tensors arrive as float64.
template <unrounded::Content F> struct signature::Element<unrounded::Real<F>> : signature::Element<double> {};
