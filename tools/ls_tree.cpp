#include <algorithm>

#include "core/describe.hpp"
#include "core/text.hpp"
#include "ls.hpp"

namespace nestbuf::command {
namespace {

constexpr std::size_t kIndent = 3;

// In characters, which for most scripts are columns.
std::size_t width_of(std::string_view text) {
  return static_cast<std::size_t>(
      std::ranges::count_if(text, [](char byte) { return (byte & 0xC0) != 0x80; }));
}

std::string label_of(const Row& row) {
  return row.has_key ? format_path({row.key}) : "(components)";
}

class TreePrinter {
 public:
  TreePrinter(const Listing& listing, detail::Output& out) : listing_(&listing), out_(&out) {}

  void measure(detail::OutputBudget budget) {
    constexpr std::size_t kMaxLabelWidth = 72;
    constexpr std::size_t kMaxContentsWidth = 32;
    listing_->for_each_row([&](const Row& row) {
      const std::size_t indent = kIndent * row.depth;
      budget.spend(indent + least_size(row.key) + type_name_of(row.node).size() +
                   listing_->tied_to(row).size());
      if (indent + least_size(row.key) <= kMaxLabelWidth && row.depth > 0) {
        label_width_ = std::max(label_width_, indent + width_of(label_of(row)));
      }
      if (listing_->bytes(row) > 0) {
        contents_width_ =
            std::clamp(contents_of(row.node).size(), contents_width_, kMaxContentsWidth);
      }
    });
    label_width_ = std::min(label_width_, kMaxLabelWidth);
  }

  void print() {
    listing_->for_each_row([&](const Row& row) {
      if (row.depth == 0) {
        print_heading(row);
      } else {
        print_row(row);
      }
    });
  }

 private:
  void pad(std::size_t used, std::size_t wanted) {
    *out_ << std::string(wanted - std::min(used, wanted), ' ');
  }

  void print_heading(const Row& row) {
    const Opened& document = listing_->document();
    *out_ << detail::printable(listing_->arguments().file) << ": " << document.format_name()
          << ", ";
    if (const std::string_view how = listing_->packing(); !how.empty()) *out_ << how << ", ";
    *out_ << format_size(document.file_size) << '\n';
    for (const auto& [key, value] : document.metadata) {
      *out_ << "metadata " << summarize(key) << ": " << summarize(value) << '\n';
    }
    if (!listing_->root().empty()) *out_ << format_path(listing_->root()) << ": ";
    *out_ << contents_of(row.node);
    if (!row.node.is_leaf())
      *out_ << ", " << detail::count_of(row.node.leaf_count(), "leaf", "leaves");
    if (listing_->bytes(row) > 0) *out_ << ", " << format_size(listing_->bytes(row));
    print_remarks(row);
  }

  void print_row(const Row& row) {
    prefix_ends_.resize(row.depth);
    prefix_.resize(prefix_ends_.back());
    const std::string label = label_of(row);
    *out_ << prefix_ << (row.is_last ? "└─ " : "├─ ") << label;
    pad((kIndent * row.depth) + width_of(label), label_width_);
    prefix_ += row.is_last ? "   " : "│  ";
    prefix_ends_.push_back(prefix_.size());

    const std::string contents = contents_of(row.node);
    *out_ << "  " << contents;
    if (listing_->bytes(row) > 0) {
      constexpr std::size_t kSizeWidth = 11;
      const std::string size = format_size(listing_->bytes(row));
      pad(contents.size(), contents_width_);
      pad(size.size(), kSizeWidth);
      *out_ << ' ' << size;
    }
    print_remarks(row);
  }

  void print_statistics(const detail::Statistics& statistics) {
    constexpr std::size_t kFigureWidth = 12;  // As of -1.23456e-05.
    for (const auto& [name, figure] : figures_of(statistics)) {
      const std::string text = figure.is_null() ? "-"
                               : figure.kind() == ValueKind::floating
                                   ? format_rounded(figure.as_float())
                                   : to_string(figure);
      *out_ << "  " << name << ' ' << text;
      if (name != "nan" && name != "inf") pad(text.size(), kFigureWidth);
    }
  }

  void print_remarks(const Row& row) {
    if (const auto stored = listing_->stored_bytes(row); stored && listing_->bytes(row) > 0) {
      constexpr std::size_t kStoredWidth = 10;
      const std::string size = format_size(*stored);
      *out_ << (row.depth == 0 ? ", stored in " : "  stored ");
      if (row.depth > 0) pad(size.size(), kStoredWidth);
      *out_ << size;
    }
    if (const auto statistics = listing_->statistics(row)) print_statistics(*statistics);
    if (!type_name_of(row.node).empty()) *out_ << "  " << detail::printable(type_name_of(row.node));
    if (const std::string tie = listing_->tied_to(row); !tie.empty()) *out_ << "  tied to " << tie;
    *out_ << '\n';
  }

  const Listing* listing_;
  detail::Output* out_;
  std::size_t label_width_ = 0;
  std::size_t contents_width_ = 0;
  std::string prefix_;                    // The lines that lead down to later siblings.
  std::vector<std::size_t> prefix_ends_;  // Its size for each depth from 1.
};

}  // namespace

void print_tree(const Listing& listing, detail::OutputBudget budget, detail::Output& out) {
  TreePrinter printer(listing, out);
  printer.measure(budget);
  printer.print();
}

}  // namespace nestbuf::command
