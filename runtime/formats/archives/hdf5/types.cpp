#include "runtime/formats/archives/hdf5/types.hpp"

#include <algorithm>

namespace lockstep::hdf5 {
namespace {

Field value_of(hid_t type) {
  using enum Encoding::Kind;
  const H5T_class_t family = checked(H5Tget_class(type));
  const auto bytes = static_cast<int>(H5Tget_size(type));
  if (family == H5T_ENUM)
    return {.encoding = value_of(Handle(H5Tget_super(type))).encoding};  // which is how h5py stores booleans
  if (family == H5T_STRING) return {.encoding = {checked(H5Tis_variable_str(type)) == 0 ? utf8 : distant_utf8, bytes}};
  if (family == H5T_VLEN) return {.obstacle = "lists of varying length"};
  if (family == H5T_REFERENCE) return {.obstacle = "references"};
  if (family != H5T_INTEGER && family != H5T_FLOAT && family != H5T_BITFIELD) return {.obstacle = "opaque values"};
  if (bytes != 8 && bytes != 4 && bytes != 2 && (bytes != 1 || family == H5T_FLOAT))
    return {.obstacle = "values of " + std::to_string(bytes) + " bytes"};
  Encoding encoding{unsigned_integer, bytes, checked(H5Tget_order(type)) == H5T_ORDER_BE};
  if (family == H5T_INTEGER && checked(H5Tget_sign(type)) != H5T_SGN_NONE) encoding.kind = signed_integer;
  if (family == H5T_FLOAT) encoding.kind = bytes == 2 && H5Tget_ebias(type) == 127 ? bfloat16 : floating;
  return {.encoding = encoding, .may_be_pixels = encoding.is_byte() && family == H5T_INTEGER};
}

// Calls visit(name, offset, type) for each member of a compound type.
template <class Visit>
void for_each_member(hid_t type, Visit visit) {
  for (int member = 0; member < checked(H5Tget_nmembers(type)); ++member) {
    const LibraryText name(H5Tget_member_name(type, member));
    checked(name ? 0 : -1);
    visit(name.get(), H5Tget_member_offset(type, member), Handle(H5Tget_member_type(type, member)));
  }
}

}  // namespace

bool is_fixed(const Field& field) {
  return field.obstacle.empty() && field.encoding.kind != Encoding::Kind::distant_utf8;
}

std::vector<Field> fields_of(hid_t type) {
  const H5T_class_t family = checked(H5Tget_class(type));
  std::vector<Field> fields;
  if (family == H5T_COMPOUND) {
    for_each_member(type, [&](const char* name, size_t offset, hid_t member) {
      for (const Field& field : fields_of(member)) fields.emplace_back(field).nest(name, offset);
    });
  } else if (family == H5T_ARRAY) {
    const Handle item(H5Tget_super(type));
    std::vector<hsize_t> sizes(checked(H5Tget_array_ndims(type)));
    checked(H5Tget_array_dims2(type, sizes.data()));
    fields = fields_of(item);
    const bool are_all_fixed = std::ranges::all_of(fields, is_fixed);
    for (Field& field : fields) {
      field.repeat({sizes.begin(), sizes.end()}, static_cast<int64_t>(H5Tget_size(item)));
      if (!are_all_fixed) field.obstacle = "arrays whose items vary in length";
    }
  } else {
    fields.push_back(value_of(type));
  }
  return fields;
}

Handle with_only(hid_t type, const std::vector<Field>& fields, size_t start) {
  if (checked(H5Tget_class(type)) != H5T_COMPOUND) return Handle(H5Tcopy(type));
  Handle fewer(H5Tcreate(H5T_COMPOUND, H5Tget_size(type)));
  for_each_member(type, [&](const char* name, size_t offset, hid_t member) {
    const size_t first = start + offset;
    const size_t end = first + H5Tget_size(member);
    if (std::ranges::any_of(fields, [&](const Field& field) { return field.offset >= first && field.offset < end; }))
      checked(H5Tinsert(fewer, name, offset, with_only(member, fields, first)));
  });
  return fewer;
}

}  // namespace lockstep::hdf5
