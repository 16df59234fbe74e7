#include "storage/permissions.hpp"

#include <fcntl.h>
#include <linux/limits.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <unistd.h>

#include <cstdint>
#include <cstring>
#include <optional>
#include <string_view>
#include <tuple>

namespace nestbuf::detail {
namespace {

constexpr const char* kPosixAcl = "system.posix_acl_access";
constexpr const char* kNfsAcl = "system.nfs4_acl";

bool is_label(std::string_view attribute) {
  return attribute == "security.selinux" || attribute == "security.SMACK64";
}

// The rest vouch for the old bytes, as capabilities and signatures do, or are the file system's.
bool is_handed_on(std::string_view attribute) {
  return attribute.starts_with("user.") || is_label(attribute) || attribute == kPosixAcl ||
         attribute == kNfsAcl;
}

// The result of a call that fills a buffer. If there is none, `errno` says why.
template <class F>
std::optional<std::string> filled_by(F call) {
  for (const std::size_t room : {std::size_t{256}, std::size_t{XATTR_SIZE_MAX}}) {
    std::string bytes(room, '\0');
    const ssize_t size = retry([&] { return call(bytes.data(), bytes.size()); });
    if (size >= 0) return bytes.substr(0, static_cast<std::size_t>(size));
    if (errno != ERANGE) break;
  }
  return std::nullopt;
}

std::optional<std::string> attribute_of(const std::filesystem::path& file, const char* attribute) {
  return filled_by([&](char* out, std::size_t size) {
    return file_system().getxattr(file.c_str(), attribute, out, size);
  });
}

// A mode and the POSIX ACL, if any, that refines it. With an ACL, the mode's group bits are the
// ACL's mask, which caps every entry but the owner's and the others'.
class AccessRules {
 public:
  AccessRules(mode_t mode, std::string acl) : mode_(mode & ACCESSPERMS), acl_(std::move(acl)) {}

  [[nodiscard]] mode_t mode() const noexcept { return mode_; }
  [[nodiscard]] const std::string& acl() const noexcept { return acl_; }

  // The old owner comes to count as a member of a group, or as anybody.
  void lose_owner() { limit(mode_ >> 6, mode_ >> 6); }

  // The old group's members come to count as anybody, and the new group's could have been anybody.
  void lose_group() {
    const mode_t anybody = mode_ & S_IRWXO;
    mode_t old_group = (mode_ >> 3) & S_IRWXO;
    mode_t least = anybody;
    edit([&](const posix_acl_xattr_entry& entry) {
      if (entry.e_tag == ACL_GROUP_OBJ) old_group &= entry.e_perm;
      if (entry.e_tag == ACL_GROUP) least &= entry.e_perm;
    });
    edit([&](posix_acl_xattr_entry& entry) {
      if (entry.e_tag == ACL_GROUP_OBJ) entry.e_perm &= static_cast<std::uint16_t>(least);
    });
    limit(acl_.empty() ? least : S_IRWXO, old_group);
  }

 private:
  void limit(mode_t group, mode_t others) {
    mode_ &= S_IRWXU | (group << 3) | others;
    // Linux does not look at an ACL whose mask is empty, so those whom it denies count as anybody.
    if (!acl_.empty() && (mode_ & S_IRWXG) == 0) mode_ &= S_IRWXU;
    edit([&](posix_acl_xattr_entry& entry) {
      if (entry.e_tag == ACL_MASK) entry.e_perm = static_cast<std::uint16_t>(mode_ >> 3 & S_IRWXO);
      if (entry.e_tag == ACL_OTHER) entry.e_perm = static_cast<std::uint16_t>(mode_ & S_IRWXO);
    });
  }

  template <class F>
  void edit(F change) {
    posix_acl_xattr_entry entry{};
    for (std::size_t at = sizeof(posix_acl_xattr_header); at + sizeof entry <= acl_.size();
         at += sizeof entry) {
      std::memcpy(&entry, &acl_[at], sizeof entry);
      change(entry);
      std::memcpy(&acl_[at], &entry, sizeof entry);
    }
  }

  mode_t mode_;
  std::string acl_;
};

}  // namespace

Permissions::Permissions(const std::filesystem::path& file, const struct stat& status,
                         std::string name)
    : name_(std::move(name)), status_(status) {
  const std::optional<std::string> list = filled_by([&](char* out, std::size_t size) {
    return file_system().listxattr(file.c_str(), out, size);
  });
  if (!list) {
    if (errno == ENOENT) status_.st_mode &= S_IRWXU;  // It is gone, and its ACL is unknown.
    if (errno == ENOENT || errno == ENOTSUP || errno == ENOSYS) return;
    throw_errno(name_, "read its permissions");
  }
  for (std::size_t at = 0; at < list->size(); at += std::strlen(&(*list)[at]) + 1) {
    const char* const attribute = &(*list)[at];
    if (!is_handed_on(attribute)) continue;
    if (std::optional<std::string> value = attribute_of(file, attribute)) {
      attributes_.emplace(attribute, std::move(*value));
    } else if (errno != ENODATA && errno != ENOENT && errno != EACCES && errno != ENOTSUP) {
      throw_errno(name_, "read its permissions");
    } else if (attribute == std::string_view(kPosixAcl)) {
      status_.st_mode &= S_IRWXU;
    }
  }
}

void Permissions::apply(const FileHandle& file) const {
  const auto set_mode = [&](mode_t mode) {
    // File systems that have no modes refuse this.
    std::ignore = allowed(retry([&] { return file_system().fchmod(file.fd(), mode); }));
  };
  // The file is private until all else is in place, and stays so if a rule cannot be handed on.
  set_mode(S_IRUSR | S_IWUSR);
  bool is_whole = true;
  for (const auto& [attribute, value] : attributes_) {
    if (attribute.starts_with("system.") || set(file, attribute, value)) continue;
    if (is_label(attribute) && attribute_of(file.link(), attribute.c_str()) != value) {
      is_whole = false;
    }
  }
  // Only root may give a file away, and only a member may choose its group.
  for (const uid_t owner : {status_.st_uid, static_cast<uid_t>(-1)}) {
    if (retry([&] { return file_system().fchown(file.fd(), owner, status_.st_gid); }) == 0) break;
  }
  struct stat now{};
  if (retry([&] { return file_system().fstat(file.fd(), &now); }) != 0) {
    throw_errno(name_, "keep its permissions");
  }
  const auto acl = attributes_.find(kPosixAcl);
  AccessRules rules(status_.st_mode, acl == attributes_.end() ? "" : acl->second);
  if (now.st_uid != status_.st_uid) rules.lose_owner();
  if (now.st_gid != status_.st_gid) rules.lose_group();
  const auto nfs_acl = attributes_.find(kNfsAcl);
  if (nfs_acl != attributes_.end() && now.st_gid != status_.st_gid) is_whole = false;

  if (rules.acl().empty()) {
    // The folder's default ACL may have given the new file one.
    std::ignore = allowed(retry([&] { return file_system().fremovexattr(file.fd(), kPosixAcl); }));
  } else {
    is_whole = is_whole && set(file, kPosixAcl, rules.acl());
  }
  // This kind of ACL sets the mode too, and setting the mode would rewrite it.
  if (is_whole && nfs_acl != attributes_.end()) {
    if (set(file, kNfsAcl, nfs_acl->second)) return;
    is_whole = false;
  }
  set_mode(is_whole ? rules.mode() : rules.mode() & S_IRWXU);
}

bool Permissions::set(const FileHandle& file, const std::string& attribute,
                      const std::string& value) const {
  return allowed(retry([&] {
    return file_system().fsetxattr(file.fd(), attribute.c_str(), value.data(), value.size());
  }));
}

// Whether a call worked. Throws unless the system merely does not allow it, or has no such thing.
bool Permissions::allowed(int result) const {
  if (result == 0) return true;
  for (const int refusal : {EPERM, EACCES, EINVAL, ENOTSUP, ENOSYS, ENODATA}) {
    if (errno == refusal) return false;
  }
  throw_errno(name_, "keep its permissions");
}

void expect_writable(const std::filesystem::path& file, const std::string& name) {
  // Opening has effects: it wakes programs that watch the file, and an overlay copies it. So it
  // only confirms a refusal, which a sandbox that does not know the first call also gives.
  if (retry([&] { return file_system().access(file.c_str(), W_OK); }) == 0) return;
  FileHandle probe;
  if (!probe.open(file, O_WRONLY | O_NONBLOCK) && errno != ENOENT) throw_errno(name, "write");
}

}  // namespace nestbuf::detail
