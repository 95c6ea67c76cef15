#include <boost/program_options.hpp>

#include <algorithm>
#include <sstream>

#include "kernels/core/error.hpp"
#include "launch/cli/commands.hpp"
#include "launch/cli/overrides.hpp"
#include "launch/job/yaml/section.hpp"

namespace lockstep {
namespace {

namespace po = boost::program_options;

struct Command {
  std::string name, subject, purpose;
  void (*run)(const World&, const Arguments&);
  void (*add_options)(po::options_description_easy_init, Arguments&);
};

using Options = po::options_description_easy_init;

void add_input_options(Options add, Arguments& into, bool is_required) {
  auto* inputs = po::value(&into.inputs)->value_name("[NAME=]FILE");
  add("input", is_required ? inputs->required() : inputs, "the examples, or one named input; a glob or repeatable");
  add("key", po::value(&into.keys)->value_name("[NAME=]KEY"),
      "the input's array or columns, if not named as in training; repeatable");
  add("length", po::value(&into.lengths)->value_name("[NAME=]WHERE"),
      "the valid steps of each sequence, as lengths or a mask");
  add("target", po::value(&into.targets)->value_name("[NAME=]WHERE"), "a file, or a column or key of the input");
}

template <class Type>
po::typed_value<Type>* if_given(std::optional<Type>& place) {
  return po::value<Type>()->notifier([&place](const Type& given) { place = given; });
}

void add_trace(Options add, Arguments& into) {
  add("trace", po::value(&into.trace)->value_name("FILE"), "write a Perfetto timeline of five steps on all ranks");
}

const std::vector<Command>& commands() {
  static const std::vector<Command> kAll = {
      {"init", "FILE", "Write a commented starting job for a data file or a folder of images", init_command,
       [](Options add, Arguments& into) {
         add("target", po::value(&into.target)->value_name("WHERE"),
             "the column, key or file to predict; by default a guess");
         add("output", po::value(&into.output)->default_value("job.yaml")->value_name("JOB"), "the new job file");
       }},
      {"train", "JOB", "Train a job into a run folder, or resume its run there", train_command,
       [](Options add, Arguments& into) {
         add("out", po::value(&into.out)->required()->value_name("RUN"), "the run folder");
         add("ranks", if_given(into.ranks)->value_name("R"), "start so many ranks with mpirun");
         add("restarts", if_given(into.restarts)->value_name("N"), "after a failure, resume up to N times");
         add("hostfile", po::value(&into.hostfile)->value_name("FILE"), "the hosts for --ranks");
         add_trace(add, into);
       }},
      {"check", "JOB", "Validate a job and its data; show its layers and the memory it needs", check_command,
       [](Options, Arguments&) {}},
      {"eval", "RUN", "Score a trained model on the job's test or validation set, or on other files", eval_command,
       [](Options add, Arguments& into) {
         add_input_options(add, into, false);
         add("weight", po::value(&into.example_weights)->value_name("[NAME=]WHERE"), "likewise");
         add("label", po::value(&into.labels)->value_name("CLASS"), "the target of a whole file; one for each --input");
         add("json", po::bool_switch(&into.json), "print one line of JSON");
         add("signal", po::value(&into.signal)->value_name("CLASS"), "the class that a cut is to keep");
         add("background", po::value(&into.background)->value_name("CLASS"), "the class that it is to reject");
         add("efficiency", po::value(&into.efficiencies)->value_name("LIST"),
             "the shares of the signal to keep; by default 0.3,0.5,0.7,0.9");
         add("overtraining", po::bool_switch(&into.tests_overtraining),
             "test each class's scores against those of the training set");
         add("ranking", po::bool_switch(&into.ranks_features), "rank the features by permutation");
       }},
      {"compare", "RUN...", "Show the settings in which runs differ, and their best metrics", compare_command,
       [](Options add, Arguments& into) { add("json", po::bool_switch(&into.json), "print one line of JSON"); }},
      {"predict", "RUN", "Write a trained model's output for each example", predict_command,
       [](Options add, Arguments& into) {
         add_input_options(add, into, true);
         add("output", po::value(&into.output)->required()->value_name("FILE"), "a .npy, .npz or .csv file");
         add("keep", po::value(&into.kept)->value_name("COLUMN"),
             "copy this column, such as an id, to the .csv; repeatable");
         add("probabilities", po::bool_switch(&into.probabilities), "apply the loss's sigmoid or softmax");
         add("loss", po::bool_switch(&into.losses), "also write each example's loss; to a .npy file, only that");
         add("fold", po::bool_switch(&into.says_folds), "also write each example's fold, if the run has folds");
       }},
      {"export", "RUN FILE", "Write a trained model, with its input scaling, as ONNX", export_command,
       [](Options add, Arguments& into) {
         add("output", po::value(&into.output)->required()->value_name("FILE"),
             "the .onnx file, if not given after RUN");
         add("probabilities", po::bool_switch(&into.probabilities), "end with the loss's sigmoid or softmax");
       }},
      {"generate", "RUN", "Continue a prompt with text sampled from a model that was trained on a corpus",
       generate_command,
       [](Options add, Arguments& into) {
         Sampling& sampling = into.sampling;
         add("prompt", po::value(&sampling.prompt)->value_name("TEXT"),
             "the text to continue; by default a line's start");
         add("tokens", po::value(&sampling.tokens)->default_value(sampling.tokens)->value_name("N"),
             "how many bytes or words to add");
         add("temperature", po::value(&sampling.temperature)->default_value(sampling.temperature)->value_name("T"),
             "0 always takes the likeliest token");
         add("seed", po::value(&sampling.seed)->default_value(sampling.seed)->value_name("N"),
             "the same seed gives the same text");
       }},
      {"bench", "JOB", "Time training steps", bench_command,
       [](Options add, Arguments& into) {
         add("json", po::bool_switch(&into.json), "print one line of JSON");
         add("profile", po::bool_switch(&into.profile), "also time each kernel alone");
         add("predict", po::bool_switch(&into.predicts), "time prediction instead, on the training inputs");
         add_trace(add, into);
       }},
      {"scale", "JOB", "Measure strong and weak scaling, the link, and how much communication is hidden", scale_command,
       [](Options add, Arguments& into) {
         add("ranks", if_given(into.rank_counts)->value_name("LIST"), "start mpirun for each count, as in 1,2,4,8");
         add("hostfile", po::value(&into.hostfile)->value_name("FILE"), "the hosts for --ranks");
         add("out", po::value(&into.out)->value_name("FOLDER"), "for the figures and the plot; by default scaling");
         add("no-files", po::bool_switch(&into.writes_no_files), "only print; write neither figures nor plot");
         add("emulate", if_given(into.emulate)->value_name("R"), "on one rank, emulate train.link among R ranks");
         add("json", po::bool_switch(&into.json), "print one line of JSON");
         add_trace(add, into);
       }},
      {"doctor", "", "Test the ranks: their GPUs and cores, the link, and that they train as one rank does",
       [](const World& world, const Arguments& given) {
         (given.ranks || !given.hostfile.empty() ? supervise_doctor : doctor_command)(world, given);
       },
       [](Options add, Arguments& into) {
         add("ranks", if_given(into.ranks)->value_name("R"), "start so many ranks with mpirun");
         add("hostfile", po::value(&into.hostfile)->value_name("FILE"), "the hosts for --ranks");
         add("json", po::bool_switch(&into.json), "print one line of JSON");
       }},
  };
  return kAll;
}

std::string overview() {
  std::string text = "Usage: [mpirun -np N] lockstep COMMAND ...\n\n";
  for (const Command& command : commands())
    text += fmt::format("  {:<18}{}\n", command.name + " " + command.subject, command.purpose);
  return text + "\n`lockstep COMMAND --help` lists a command's options.\n";
}

const Command& find_command(const std::string& word) {
  const auto found = std::ranges::find(commands(), word, &Command::name);
  if (found != commands().end()) return *found;
  std::vector<std::string> names;
  std::ranges::transform(commands(), std::back_inserter(names), &Command::name);
  refuse("unknown command '{}'{}", word, suggestion(word, names));
}

DeviceChoice device_named(const std::string& word) {
  const std::vector<std::string> names(kDeviceNames.begin(), kDeviceNames.end());
  const auto found = std::ranges::find(names, word);
  if (found == names.end()) refuse("unknown device '{}'{}", word, suggestion(word, names));
  return static_cast<DeviceChoice>(found - names.begin());
}

}  // namespace

Arguments parse_arguments(const std::vector<std::string>& words) {
  Arguments arguments;
  if (words.empty()) refuse("no command was given\n{}", overview());
  if (words[0] == "--help" || words[0] == "-h" || words[0] == "help") arguments.message = overview();
  if (words[0] == "--version") arguments.message = "lockstep " LOCKSTEP_VERSION "\n";
  if (!arguments.message.empty()) return arguments;

  const Command& command = find_command(words[0]);
  std::string device;
  po::options_description shown(
      fmt::format("Usage: lockstep {} {} [options]\n{}", command.name, command.subject, command.purpose));
  command.add_options(shown.add_options(), arguments);
  const bool takes_many = command.subject.ends_with("...");
  if (command.subject.starts_with("RUN") && !takes_many) {
    shown.add_options()("weights", po::value(&arguments.weights)->value_name("WHICH"),
                        "best, last or a file; by default best with early_stop, else last");
  }
  shown.add_options()("device", po::value(&device)->default_value("auto")->value_name("WHICH"), "auto, cpu or cuda");
  const bool has_subject = !command.subject.empty() && !takes_many;
  if (has_subject && command.subject != "FILE") {
    shown.add_options()("set", po::value(&arguments.overrides)->value_name("KEY=VALUE"),
                        "change a key of the job, as in train.epochs=3; repeatable");
  }
  shown.add_options()("help,h", "show this text");
  po::options_description all;
  all.add(shown).add_options()("subject", po::value(&arguments.subject));
  po::positional_options_description places;
  places.add("subject", has_subject ? 1 : 0).add("output", command.subject.ends_with(" FILE") ? 1 : 0);
  if (takes_many) {
    all.add_options()("runs", po::value(&arguments.runs));
    places.add("runs", -1);
  }
  try {
    po::variables_map given;
    po::store(po::command_line_parser({words.begin() + 1, words.end()})
                  .options(all)
                  .positional(places)
                  .style(po::command_line_style::unix_style ^ po::command_line_style::allow_guessing)
                  .run(),
              given);
    if (given.contains("help")) {
      arguments.message = (std::ostringstream() << shown).str();
      return arguments;
    }
    po::notify(given);
    if (takes_many ? arguments.runs.empty() : has_subject && arguments.subject.empty())
      throw po::error(command.subject + " is missing");
  } catch (const po::too_many_positional_options_error&) {
    refuse(
        "more words were given than `{}` takes; put a glob, or a value with spaces, in quotes; see `lockstep {} "
        "--help`",
        command.name, command.name);
  } catch (const po::error& error) {
    refuse("{}; see `lockstep {} --help`", error.what(), command.name);
  }
  refuse_idle_overrides(command.name, arguments);
  arguments.device = device_named(device);
  arguments.command = [run = command.run](const World& world, const Arguments& given) {
    const Watchdog::Phase preparing(world.watchdog(), kPreparing);
    run(world, given);
  };
  return arguments;
}

}  // namespace lockstep
