#include "runtime/data/images/image_folder.hpp"

#include <algorithm>
#include <set>

#include "kernels/core/error.hpp"
#include "kernels/system/read_errors.hpp"
#include "runtime/data/image_files/image_files.hpp"
#include "runtime/data/images/image_levels.hpp"
#include "runtime/data/labels/labels.hpp"
#include "runtime/formats/images/image_file.hpp"
#include "runtime/formats/words/names.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

constexpr int kDeepestFolder = 32;
constexpr size_t kMostEntries = 50'000'000;

// Each name is relative to the root.
struct Listing {
  fs::path root;
  int format;  // of the run
  Names images{}, others{}, top_folders{};
  size_t entries = 0;

  void add_folder(const std::string& prefix, int depth) {
    if (depth > kDeepestFolder) {
      refuse("{} is past the limit of {} levels of folders; does a link lead back to a folder above it?",
             (root / prefix).string(), kDeepestFolder);
    }
    for (const auto& [name, is_folder] : sorted_entries(root / prefix)) {
      if (is_folder) {
        if (depth == 0) top_folders.push_back(name);
        add_folder(prefix + name + '/', depth + 1);
      } else {
        (is_image(prefix + name) ? images : others).push_back(prefix + name);
      }
    }
  }

  bool is_image(const fs::path& name) const {
    if (format == 1) return ImageFile::is_named_like_jpeg(name) || is_same_name(name.extension().string(), ".png");
    return name.has_extension() ? ImageFile::is_named_like_one(name) : ImageFile::starts_like_one(root / name);
  }

  // Without what a file manager hides.
  std::vector<std::pair<std::string, bool>> sorted_entries(const fs::path& folder) {
    std::vector<std::pair<std::string, bool>> found;
    std::error_code error;
    for (fs::directory_iterator entry(folder, error); !error && entry != fs::directory_iterator();
         entry.increment(error)) {
      if (++entries > kMostEntries) refuse("{} is past the limit of {} files", root.string(), kMostEntries);
      std::string name = entry->path().filename().string();
      if (name.starts_with('.') || name == "__MACOSX") continue;
      std::error_code unknown;  // a link that leads nowhere counts as a file
      found.emplace_back(std::move(name), entry->is_directory(unknown));
      fail_if_transient(entry->path(), unknown.value());
    }
    if (error) cannot_read(folder, error.value());
    std::ranges::sort(found);
    return found;
  }

  std::string note_on(const Names& left_out, const char* reason) const {
    return fmt::format("{}: left out {} file(s) {}, such as {}", root.string(), left_out.size(), reason, left_out[0]);
  }
};

// Every rank opens these files, so of many it takes an evenly spread sample. A file that this misjudges is refused.
bool has_deep_images(const Listing& listing) {
  constexpr size_t kMostOpened = 1000;
  const Names& all = listing.images;
  std::vector<const std::string*> names;
  for (const std::string& name : all) {
    if (all.size() <= kMostOpened || !ImageFile::is_named_like_jpeg(name)) names.push_back(&name);
  }
  for (size_t i = 0; i < names.size(); i += ceil_div(names.size(), kMostOpened)) {
    if (ImageFile::open(listing.root / *names[i])->is_deep()) return true;
  }
  return false;
}

Depth depth_of(const Listing& listing, const ReadOptions& options, const Schema& schema) {
  const int bits = schema.format == 1 ? 8 : options.images.bits;
  return {white_for(schema, options, listing.root / listing.images[0]),
          bits == 0 ? has_deep_images(listing) : bits == 16, bits == 8};
}

bool is_in_a_folder(const std::string& name) { return name.find('/') != std::string::npos; }

bool names_a_held_out_set(const std::string& name) {
  return set_named(name).value_or(SetKind::train) != SetKind::train;
}

void label_by_folders(Listing& listing, Piece& piece) {
  Names loose;
  std::ranges::remove_copy_if(listing.images, std::back_inserter(loose), is_in_a_folder);
  if (loose.size() == listing.images.size()) {
    refuse("the images of {} are not in a folder for each class; sort them into such folders, or give them a label",
           listing.root.string());
  }
  if (!loose.empty()) piece.notes.push_back(listing.note_on(loose, "in no class's folder"));
  std::erase_if(listing.images, std::not_fn(is_in_a_folder));
  const std::string source = listing.root.string();
  LabelCodes known(source);
  std::vector<float> codes;
  for (const std::string_view name : listing.images)
    codes.push_back(static_cast<float>(known.code_of(name.substr(0, name.find('/')))));
  piece.set.target = array_in_memory({std::ssize(listing.images)}, std::move(codes), source);
  piece.labels = known.labels();
  const std::set<std::string> filled(piece.labels.begin(), piece.labels.end());
  for (const std::string& name : listing.top_folders) {
    if (!filled.contains(name)) piece.empty_classes.push_back(listing.root / name);
  }
  const auto train = std::ranges::find(piece.labels, SetKind::train, set_named);
  if (train != piece.labels.end() && std::ranges::any_of(piece.labels, names_a_held_out_set)) {
    piece.notes.push_back(fmt::format("{}: its folders {} are taken as the classes; did you mean {}?", source,
                                      listed(piece.labels), (listing.root / *train).string()));
  }
}

}  // namespace

std::optional<SetKind> set_named(const std::string& name) {
  using enum SetKind;
  for (const auto& [usual, kind] : {std::pair{"train", train},
                                    {"training", train},
                                    {"val", valid},
                                    {"valid", valid},
                                    {"validation", valid},
                                    {"test", test},
                                    {"testing", test}}) {
    if (is_same_name(name, usual)) return kind;
  }
  return std::nullopt;
}

bool is_image_path(const fs::path& path) {
  return ImageFile::is_named_like_one(path) || type_of_file(path) == fs::file_type::directory;
}

Piece open_images(const fs::path& path, const ReadOptions& options, const Schema& schema, bool wants_classes) {
  Piece piece;
  Listing listing{path, schema.format};
  if (std::error_code ignored; !fs::is_directory(path, ignored)) {
    listing = {path.parent_path(), schema.format, {path.filename().string()}};
  } else {
    listing.add_folder("", 0);
    if (listing.images.empty())
      refuse("{} is a folder without images ({}); for other data, name the files or a glob", path.string(),
             schema.format == 1 ? "JPEG or PNG" : ImageFile::kFormats);
    if (!listing.others.empty())
      piece.notes.push_back(
          listing.note_on(listing.others, schema.format == 1 ? "not named as JPEG or PNG" : "not named as images"));
    if (wants_classes) label_by_folders(listing, piece);
  }
  const Framing framing = Framing::of(options.images, listing.root / listing.images[0]);
  const Depth depth = depth_of(listing, options, schema);
  piece.set.input =
      std::make_shared<ImageFiles>(path.string(), listing.root, std::move(listing.images), framing, depth);
  return piece;
}

KeptColumns file_names_of(const ColumnPtr& images) {
  return {{"file"}, [images, next = 0]() mutable {
            const ImageOrigin origin(*images, next++);
            return Names{origin.files->path_of(origin.example).string()};
          }};
}

}  // namespace lockstep
