// Each line that follows a comment must fail to compile, with that message and no other error.
// check_misuse.sh compiles this file once.

#ifdef NESTBUF_MISUSE

#include <any>
#include <chrono>
#include <map>
#include <memory>
#include <optional>
#include <random>
#include <set>
#include <vector>

#include "nestbuf/eigen.hpp"
#include "nestbuf/memoize.hpp"
#include "nestbuf/own_types.hpp"
#include "nestbuf/restore.hpp"

struct Undeclared {};
struct Base {
  int id;
};
NESTBUF_STRUCT(Base, id);
struct Derived : Base {
  int lost;
};
struct Grid : std::vector<float> {
  int columns;
};
struct Name : std::string {
  int id;
};
struct Named {
  std::string name;
  std::vector<int> more;
};
NESTBUF_STRUCT(Named, name, more);
NESTBUF_COLUMNS(Named);
struct Unlisted {};
NESTBUF_COLUMNS(Unlisted);
struct Unmade {
  explicit Unmade(int);
  int id;
};
NESTBUF_STRUCT(Unmade, id);
NESTBUF_COLUMNS(Unmade);
struct Linked {
  int* pointer;
};
NESTBUF_STRUCT(Linked, pointer);

struct Labelled : std::map<int, int> {
  int label;
};
struct Convertible {
  operator std::string_view() const;
  int lost;
};
struct Output {
  int count;
  std::vector<nestbuf::Tensor> tensors;
};

struct Empty {};
struct NoDefault {
  explicit NoDefault(int);
};
template <class Lost, int kLength = 2>
struct Forgets : Empty {
  int kept[kLength];
  Lost lost;
  friend NESTBUF_STRUCT(Forgets, kept);
};
struct ForgetsItsBase : Base {
  int kept;
};
NESTBUF_STRUCT(ForgetsItsBase, kept);

template <class T>
struct Extended : T {
  long lost;
};
struct OneWay {};
template <>
struct nestbuf::Conversion<OneWay> {
  static int to_state(OneWay);
};
struct OtherWay {};
template <>
struct nestbuf::Conversion<OtherWay> {
  static int to_state(OtherWay&);
  static OtherWay from_state(int);
};
struct Abstract {
  virtual ~Abstract() = 0;
};
struct Twice {
  int a, b;
};
NESTBUF_STRUCT(Twice, a, a);
struct Constants {
  static constexpr int a = 1;
};
// error: nestbuf: NESTBUF_ENUM needs an enum
NESTBUF_ENUM(Constants, a);
struct Reused {
  int a, b;
};
NESTBUF_STRUCT(Reused, a, NESTBUF_RENAMED(b, "a"));
struct Fixed {
  const int a;
};
NESTBUF_STRUCT(Fixed, NESTBUF_DEFAULT(a, 1));
struct Unmarked {
  int a, b;
};
// error: nestbuf: NESTBUF_DEFAULT needs a value
// error: nestbuf: NESTBUF_RENAMED takes all of a member's old names
NESTBUF_STRUCT(Unmarked, NESTBUF_DEFAULT(a), NESTBUF_RENAMED(b, 1));

template <class T>
T& some();

void misuse() {
  // error: nestbuf: this type is not supported
  nestbuf::save("file", some<std::vector<Undeclared>>());
  // error: nestbuf: this type is not supported
  nestbuf::save("file", some<Derived>());
  // error: nestbuf: this type is not supported
  nestbuf::save("file", some<Grid>());
  // error: nestbuf: this type is not supported
  nestbuf::save("file", some<Extended<std::set<int>>>());
  // error: nestbuf: this type is not supported
  nestbuf::save("file", some<Extended<std::minstd_rand>>());
  // error: nestbuf: this type is not supported
  nestbuf::save("file", some<Extended<std::chrono::seconds>>());
  // error: nestbuf: this type is not supported
  nestbuf::save("file", some<Extended<std::filesystem::path>>());
  // error: nestbuf: this type is not supported
  nestbuf::save("file", some<std::discrete_distribution<>>());
  // error: nestbuf: a pointer may share its object
  nestbuf::save("file", some<Linked>());
  // error: nestbuf: a pointer may share its object
  nestbuf::save("file", some<std::shared_ptr<int>>());
  // error: nestbuf: a pointer may share its object
  nestbuf::save("file", some<std::unique_ptr<int[]>>());
  // error: nestbuf: a plain char
  nestbuf::save("file", some<std::variant<int, char>>());
  // error: nestbuf: for Eigen's dense types, include
  nestbuf::save("file", some<Extended<Eigen::Vector2f>>());
  // error: nestbuf: this Eigen expression has no elements
  nestbuf::save("file", -some<Eigen::Vector2f>());
  // error: nestbuf: this Eigen type's scalar has no dtype
  nestbuf::save("file", some<Eigen::Vector2<long double>>());
  // error: nestbuf: this Conversion needs a from_state
  nestbuf::restore("file", some<OneWay>());
  // error: nestbuf: this Conversion needs a static to_state
  nestbuf::save("file", some<OtherWay>());
  // error: nestbuf: a file cannot say which class derives
  nestbuf::save("file", some<std::unique_ptr<Abstract>>());
  // error: nestbuf: a long double has other bits
  nestbuf::save("file", some<std::chrono::duration<long double>>());
  // error: nestbuf: NESTBUF_STRUCT names a member twice
  nestbuf::save("file", some<Twice>());
  // error: nestbuf: an old name in NESTBUF_RENAMED is also
  nestbuf::restore("file", some<Reused>());
  // error: nestbuf: NESTBUF_DEFAULT needs a member that can be assigned
  nestbuf::restore("file", some<Fixed>());
  // error: nestbuf: load<T> needs a default constructor
  (void)nestbuf::load<NoDefault>("file");
  // error: nestbuf: load<T> needs a default constructor
  (void)nestbuf::load<std::span<int>>("file");
  // error: nestbuf: this type is not supported
  nestbuf::save("file", some<Name>());
  // error: nestbuf: this type is not supported
  nestbuf::save("file", some<Labelled>());
  // error: nestbuf: this type is not supported
  nestbuf::save("file", some<Convertible>());
  // error: nestbuf: NESTBUF_STRUCT leaves out a member
  nestbuf::save("file", some<Forgets<float>>());
  // error: nestbuf: NESTBUF_STRUCT leaves out a member
  nestbuf::save("file", some<Forgets<Base[2]>>());
  // error: nestbuf: NESTBUF_STRUCT leaves out a member
  nestbuf::save("file", some<Forgets<std::any>>());
  // error: nestbuf: NESTBUF_STRUCT leaves out a member
  nestbuf::save("file", some<Forgets<NoDefault>>());
  // error: nestbuf: NESTBUF_STRUCT leaves out a member
  nestbuf::save("file", some<Forgets<int&>>());
  // error: nestbuf: NESTBUF_STRUCT leaves out a member
  nestbuf::save("file", some<Forgets<std::optional<int>>>());
  // error: nestbuf: NESTBUF_STRUCT leaves out a member
  nestbuf::save("file", some<Forgets<std::string, 1000>>());
  // error: nestbuf: NESTBUF_STRUCT leaves out a member
  nestbuf::save("file", some<Forgets<nestbuf::Tensor>>());
  // error: nestbuf: NESTBUF_STRUCT leaves out a member
  nestbuf::save("file", some<ForgetsItsBase>());
  // error: nestbuf: a map's key must be
  nestbuf::save("file", some<std::map<int*, int>>());
  // error: nestbuf: an optional of an optional
  nestbuf::save("file", some<std::optional<std::optional<int>>>());
  // error: nestbuf: an optional of an optional
  nestbuf::save("file", some<std::optional<std::unique_ptr<int>>>());
  // error: nestbuf: each field of a struct with NESTBUF_COLUMNS must be
  nestbuf::save("file", some<std::vector<Named>>());
  nestbuf::restore("file", some<std::vector<Named>>());
  // error: nestbuf: NESTBUF_COLUMNS needs a struct with NESTBUF_STRUCT
  nestbuf::save("file", some<std::vector<Unlisted>>());
  // error: nestbuf: a struct with NESTBUF_COLUMNS needs a default constructor
  nestbuf::save("file", some<std::vector<Unmade>>());
  // error: nestbuf: this nest's leaves are not
  nestbuf::save("file", some<std::vector<nestbuf::Nest<long*>>>());
  // error: deleted function
  (void)nestbuf::flatten<int>(Base());
  // error: nestbuf: the object is const
  (void)nestbuf::flatten<int>(some<const Base>());
  // error: nestbuf: cannot restore into a const object or a temporary
  nestbuf::restore("file", some<const Base>());
  // error: nestbuf: cannot restore into a const object or a temporary
  nestbuf::restore("file", Base());
  // error: nestbuf: a function that returns nothing
  (void)nestbuf::memoize([](int) {});
  // error: nestbuf: a cached function must take its arguments by value or const reference
  (void)nestbuf::memoize([](int& x) { return x; });
  // error: nestbuf: this result cannot be copied
  nestbuf::memoize([] { return Output(); })();
  // error: nestbuf: this result cannot be copied
  nestbuf::memoize([](std::string_view text) { return text; })("");
  // error: nestbuf: name the signature of a generic function
  (void)nestbuf::memoize([](auto x) { return x; });
}

#endif
