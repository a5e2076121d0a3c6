// An array whose copies share their items, so that a changed copy is as quick to make however long it is.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <utility>

namespace fuseflow::detail {

/// A tree with eight branches to a node, in which a write copies the nodes that another copy shares. The leaf
/// that was written last is kept apart, so a run of neighbouring writes copies only that. Any item may be
/// null.
template <class T>
class SharedItems {
 public:
  using Item = std::shared_ptr<const T>;

  const T* find(std::int64_t index) const {
    const Link& leaf = index >> bits == focus_ ? leaf_ : leaf_at(index >> bits);
    return leaf != nullptr ? static_cast<const T*>(links_of(leaf)[index & mask].get()) : nullptr;
  }

  void set(std::int64_t index, Item item) {
    if (index >> bits != focus_) {
      if (leaf_ != nullptr) graft();
      leaf_ = leaf_at(focus_ = index >> bits);
    }
    own(leaf_)[index & mask] = std::move(item);
  }

  /// Calls `visit(index, item)` for each item that is not null, in no certain order.
  void for_each(const auto& visit) const {
    walk(leaf_, 0, focus_, visit);
    walk(root_, height_, 0, [&](std::int64_t index, const T& item) {
      if (index >> bits != focus_) visit(index, item);
    });
  }

 private:
  static constexpr int bits = 3;
  static constexpr std::int64_t mask = (1 << bits) - 1;

  using Link = std::shared_ptr<const void>;
  using Links = std::array<Link, 1 << bits>;

  static const Links& links_of(const Link& node) { return *static_cast<const Links*>(node.get()); }

  /// The node, once nothing else shares it.
  static Links& own(Link& node) {
    if (node.use_count() != 1)
      node = node != nullptr ? std::make_shared<Links>(links_of(node)) : std::make_shared<Links>();
    return const_cast<Links&>(links_of(node));
  }

  const Link& leaf_at(std::int64_t number) const {
    static const Link none;
    const Link* node = number >> (bits * height_) == 0 ? &root_ : &none;
    for (int level = height_; level > 0 && *node != nullptr; --level)
      node = &links_of(*node)[(number >> (bits * (level - 1))) & mask];
    return *node;
  }

  /// Puts the leaf that is kept apart in its place.
  void graft() {
    for (; focus_ >> (bits * height_) != 0; ++height_) root_ = std::make_shared<Links>(Links{root_});
    Link* node = &root_;
    for (int level = height_; level > 0; --level) node = &own(*node)[(focus_ >> (bits * (level - 1))) & mask];
    *node = std::move(leaf_);
  }

  // NOLINTNEXTLINE(misc-no-recursion)
  static void walk(const Link& node, int level, std::int64_t number, const auto& visit) {
    if (node == nullptr) return;
    for (std::int64_t next = number << bits; const Link& link : links_of(node)) {
      if (level > 0) walk(link, level - 1, next, visit);
      if (level == 0 && link != nullptr) visit(next, *static_cast<const T*>(link.get()));
      ++next;
    }
  }

  Link root_;
  int height_ = 0;  ///< Of the root above the leaves.
  Link leaf_;
  std::int64_t focus_ = 0;  ///< The number of that leaf.
};

}  // namespace fuseflow::detail
