#pragma once

// Paths into flat dicts of dotted names, such as a state dict or a safetensors file. There the
// path `h/0`, or `h.0`, stands for all the names that begin with `h.0.`.

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "nestbuf/nest.hpp"
#include "nestbuf/restore.hpp"

namespace nestbuf::detail {

/// How a path that is not in a structure goes on within the names of one of its containers.
struct Prefix {
  Path container;
  std::string name;       ///< The other steps, joined by dots.
  bool is_whole = false;  ///< Whether it is a key of the container, and not the start of some.
};

/// None if the path itself is there, or if no name is or begins with the rest of it.
[[nodiscard]] std::optional<Prefix> find_prefix(const Structure& root, const Path& path);

/// `state.subtree(path)`, or for a prefix a dict of what follows it in each name.
[[nodiscard]] Nest<Value> select_by_prefix(const Nest<Value>& state, const Path& path);

/// The same renames, with each that has a prefix on either side spelled out name by name. `like`,
/// the template, says whether a target is a prefix or a container. It may be null.
[[nodiscard]] std::vector<Rename> spell_out(std::span<const Rename> renames, const Structure& saved,
                                            const Structure* like);

}  // namespace nestbuf::detail
