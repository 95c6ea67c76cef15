#include "runtime/saved_model/job_json.hpp"

#include <nlohmann/json.hpp>

#include <tuple>

#include "runtime/formats/words/names.hpp"

namespace lockstep {
namespace {

using Json = nlohmann::json;

// Each structure lists its fields once, for writing and for reading. An absent field keeps its default. Enumerations
// are saved as their numbers.
template <class Structure>
constexpr std::nullptr_t kFields = nullptr;

template <class Structure, class Type>
constexpr auto field(const char* key, Type Structure::*member) {
  return std::pair{key, member};
}

template <>
constexpr auto kFields<Standardization> =
    std::tuple{field("mean", &Standardization::mean), field("deviation", &Standardization::deviation)};

template <>
constexpr auto kFields<Category> = std::tuple{field("feature", &Category::feature), field("values", &Category::values)};

template <>
constexpr auto kFields<Missing> = std::tuple{field("action", &Missing::action), field("fill", &Missing::fill)};

template <>
constexpr auto kFields<Dialect> = std::tuple{field("header", &Dialect::header), field("delimiter", &Dialect::delimiter),
                                             field("decimal", &Dialect::decimal)};

template <>
constexpr auto kFields<ImageOptions> =
    std::tuple{field("channels", &ImageOptions::channels), field("size", &ImageOptions::size),
               field("resize", &ImageOptions::resize), field("bits", &ImageOptions::bits)};

template <>
constexpr auto kFields<Definition> =
    std::tuple{field("name", &Definition::name), field("expression", &Definition::expression)};

template <>
constexpr auto kFields<Windowing> = std::tuple{field("steps", &Windowing::steps), field("ahead", &Windowing::ahead),
                                               field("by", &Windowing::by), field("time", &Windowing::time)};

template <>
constexpr auto kFields<ReadOptions> = std::tuple{field("dialect", &ReadOptions::dialect),
                                                 field("missing", &ReadOptions::missing),
                                                 field("images", &ReadOptions::images),
                                                 field("layout", &ReadOptions::layout),
                                                 field("check_pixels", &ReadOptions::checks_pixels),
                                                 field("define", &ReadOptions::definitions),
                                                 field("select", &ReadOptions::selection),
                                                 field("window", &ReadOptions::window)};

template <>
constexpr auto kFields<Schema> = std::tuple{field("format", &Schema::format),
                                            field("examples", &Schema::examples),
                                            field("columns", &Schema::columns),
                                            field("header", &Schema::has_header),
                                            field("categories", &Schema::categories),
                                            field("fill", &Schema::means),
                                            field("features", &Schema::features),
                                            field("classes", &Schema::classes),
                                            field("dates", &Schema::dates),
                                            field("scaling", &Schema::scaling),
                                            field("target_scaling", &Schema::target_scaling),
                                            field("mean_weight", &Schema::mean_weight),
                                            field("lengths", &Schema::has_lengths),
                                            field("pixels", &Schema::has_pixels),
                                            field("pixel_targets", &Schema::has_pixel_targets),
                                            field("levels", &Schema::levels),
                                            field("layout", &Schema::layout),
                                            field("case_twins", &Schema::case_twins),
                                            field("read_with", &Schema::read_with),
                                            field("inputs", &Schema::inputs),
                                            field("heads", &Schema::heads),
                                            field("name", &Schema::name),
                                            field("shape", &Schema::shape)};

template <>
constexpr auto kFields<Layer> = std::tuple{
    field("kind", &Layer::kind), field("vocabulary", &Layer::vocabulary), field("stateful", &Layer::is_stateful),
    field("any_width", &Layer::takes_any_width), field("vocabularies", &Layer::vocabularies)};

template <>
constexpr auto kFields<Loss> = std::tuple{field("name", &Loss::name),
                                          field("normalize", &Loss::normalize),
                                          field("takes_classes", &Loss::takes_classes),
                                          field("least_target", &Loss::least_target),
                                          field("greatest_target", &Loss::greatest_target),
                                          field("label_smoothing", &Loss::label_smoothing),
                                          field("delta", &Loss::delta),
                                          field("ignore", &Loss::ignore),
                                          field("squared_error", &Loss::is_squared_error),
                                          field("scale", &Loss::scale)};

template <>
constexpr auto kFields<Head> = std::tuple{field("name", &Head::name), field("loss", &Head::loss)};

template <>
constexpr auto kFields<EarlyStop> =
    std::tuple{field("patience", &EarlyStop::patience), field("metric", &EarlyStop::metric)};

template <>
constexpr auto kFields<TrainSettings> =
    std::tuple{field("batch", &TrainSettings::batch),         field("micro_batch", &TrainSettings::micro_batch),
               field("precision", &TrainSettings::precision), field("stream_data", &TrainSettings::stream_data),
               field("timeout", &TrainSettings::timeout),     field("early_stop", &TrainSettings::early_stop)};

template <>
constexpr auto kFields<Job> =
    std::tuple{field("model", &Job::model), field("loss", &Job::loss), field("heads", &Job::heads),
               field("train", &Job::settings), field("data", &Job::schema)};

template <class Type>
concept HasFields = !std::is_null_pointer_v<decltype(kFields<Type>)>;
template <class Type>
concept Optional = std::same_as<Type, std::optional<typename Type::value_type>>;
template <class Type>
concept List = std::same_as<Type, std::vector<typename Type::value_type>>;

template <class Type>
Json written(const Type& value) {
  if constexpr (HasFields<Type>) {
    Json json;
    std::apply([&](const auto&... all) { ((json[all.first] = written(value.*all.second)), ...); }, kFields<Type>);
    return json;
  } else if constexpr (Optional<Type>) {
    return value ? written(*value) : Json();
  } else if constexpr (List<Type>) {
    Json json = Json::array();
    for (const auto& item : value) json.push_back(written(item));
    return json;
  } else if constexpr (std::same_as<Type, std::string>) {  // a name that is not UTF-8 becomes a list of bytes
    return as_utf8(value) == value ? Json(value) : Json(std::vector<unsigned char>(value.begin(), value.end()));
  } else {
    return value;
  }
}

// A number that is not finite was written as null.
template <class Type>
void read(const Json& json, Type& value) {
  if (json.is_null()) return;
  if constexpr (HasFields<Type>) {
    const auto read_field = [&](const auto& one) {
      if (json.contains(one.first)) read(json[one.first], value.*one.second);
    };
    std::apply([&](const auto&... all) { (read_field(all), ...); }, kFields<Type>);
  } else if constexpr (Optional<Type>) {
    read(json, value.emplace());
  } else if constexpr (List<Type>) {
    for (const Json& item : json) read(item, value.emplace_back());
  } else if constexpr (std::same_as<Type, std::string>) {
    const auto bytes = json.is_array() ? json.get<std::vector<unsigned char>>() : std::vector<unsigned char>{};
    value = json.is_array() ? std::string(bytes.begin(), bytes.end()) : json.get<std::string>();
  } else {
    json.get_to(value);
  }
}

}  // namespace

Json fields_json(const Job& job) { return written(job); }

Job read_fields(const Json& json) {
  Job job;
  read(json, job);
  return job;
}

}  // namespace lockstep
