// Seeded schedules of what happens to a model over its life: it is pulled, run, shared out,
// verified, renamed, unplugged, replaced, damaged and repaired. Every answer must be that of the
// model which the user last put there, or an error that names a file. Where nothing is wrong, it
// must be the answer. SLUICE_SCHEDULES sets how many schedules each of the four parts runs.

#include <random>
#include <set>

#include "base/environment.h"
#include "model/checked_model.h"
#include "os/paths.h"
#include "support/decaying_storage.h"
#include "support/named_tensors.h"
#include "tools/maintenance/clean.h"
#include "tools/maintenance/placed_model.h"
#include "tools/synth/stand_in_folder.h"
#include "weights/hub/pull.h"
#include "weights/integrity/loopback_hub.h"
#include "weights/safetensors/model_folder.h"

namespace sluice::test {
namespace {

using Files = LoopbackHub::Files;

// One published version of the model, and its logits.
struct Version {
  Files files;
  std::vector<float> logits;
};

// The logits of the answer come from saved prefixes where there are some.
std::vector<float> AnswerOf(Session& session) {
  std::vector<float> logits;
  const Answer answer = session.Generate(
      {.prompt = {3, 1},
       .max_tokens = 2,
       .sampling = {.temperature = 0},
       .on_draw = [&](TokenId, auto row) { logits.insert(logits.end(), row.begin(), row.end()); }});
  if (answer.error) throw Error(*answer.error);
  return logits;
}

// The index of the version that has nothing in common with the others.
constexpr size_t kUnrelated = 1;

// Two unrelated models, and a fine-tune of the first that has its sizes and most of its bytes.
std::vector<Version> MakeVersions() {
  std::vector<Version> versions;
  for (const uint64_t seed : {0, 1, 0}) {
    const TempDir dir;
    WriteRandomCheckpoint(dir.path(), kSmallConfig, {.seed = seed});
    fs::remove(dir.path() / kStandInFile);
    if (versions.size() == 2) {
      const Checkpoint checkpoint = OpenCheckpoint(SystemStorage(), dir.path());
      NamedTensors named(checkpoint);
      for (size_t l = 0; l < checkpoint.config.layers; ++l) {
        const TensorRef tuned = named(fmt::format("model.layers.{}.self_attn.o_proj.weight", l));
        Rewrite(checkpoint.shards[tuned.shard]->path(), [&](std::string& bytes) {
          for (uint64_t at = 1; at < tuned.bytes(); at += 2) bytes[tuned.offset + at] ^= '\x80';
        });
      }
    }
    Version& version = versions.emplace_back();
    for (const fs::path& path : ListFolder(dir.path()))
      version.files[path.filename()] = ReadFile(path);
    Engine engine(dir.path(), {.threads = 1});
    Session session(engine);
    version.logits = AnswerOf(session);
  }
  return versions;
}

// Each folder in `root` is a drive, whose mount point is `root` itself while it is unplugged.
class Drives final : public DecayingStorage {
 public:
  explicit Drives(fs::path root) : root_(std::move(root)) {}

  Space SpaceAt(const fs::path& path) override {
    Space space = DecayingStorage::SpaceAt(path);
    const fs::path drive = root_ / *Resolved(path).lexically_relative(root_).begin();
    space.mount = IsPlugged(drive) ? drive : root_;
    return space;
  }

  static bool IsPlugged(const fs::path& drive) { return !fs::exists(Aside(drive)); }

  static void Toggle(const fs::path& drive) {
    if (IsPlugged(drive)) {
      fs::rename(drive, Aside(drive));
      fs::create_directory(drive);
    } else {
      fs::remove(drive);
      fs::rename(Aside(drive), drive);
    }
  }

 private:
  static fs::path Aside(fs::path drive) { return drive += ".unplugged"; }

  fs::path root_;
};

struct Tally {
  size_t answers = 0, errors = 0;
};

class Lifetime {
 public:
  Lifetime(std::span<const Version> versions, uint32_t seed, Tally& tally)
      : versions_(versions),
        random_(seed),
        tally_(tally),
        root_(Resolved(dir_.path())),
        drives_(root_) {
    for (const char* drive : {"a", "b", "shares"}) fs::create_directory(root_ / drive);
    options_.state_dir = root_ / "state";
    options_.storage = &drives_;
    options_.threads = 1;
    if (OneIn(2)) options_.store.spine_cache_bytes = 0;
    truth_ = Pick(versions_.size());
    fs::create_directory(model_);
    OneIn(3) ? Pull() : Install(/*keep_times=*/false, /*publish=*/OneIn(3));
  }

  void Play() {
    constexpr std::pair<void (Lifetime::*)(), int> kWeights[] = {
        {&Lifetime::Run, 6},     {&Lifetime::Damage, 4},           {&Lifetime::Repair, 2},
        {&Lifetime::Replace, 2}, {&Lifetime::Rename, 2},           {&Lifetime::Check, 2},
        {&Lifetime::Share, 1},   {&Lifetime::Unplug, 1},           {&Lifetime::Pull, 1},
        {&Lifetime::Tidy, 1},    {&Lifetime::SpoilDerivedFile, 1}, {&Lifetime::ChangeUnderARun, 1}};
    std::vector<void (Lifetime::*)()> events;
    for (const auto& [event, weight] : kWeights) events.insert(events.end(), weight, event);
    for (int step = 0; step < 9 && !testing::Test::HasFailure(); ++step)
      (this->*events[Pick(events.size())])();
    Run();
  }

 private:
  size_t Pick(size_t count) { return random_() % count; }
  bool OneIn(size_t count) { return Pick(count) == 0; }
  void Log(const std::string& event) { log_ += event + "; "; }
  const Files& files() const { return versions_[truth_].files; }

  std::set<std::string> DamagedFiles() const {
    std::set<std::string> names;
    for (const auto& [name, bytes] : files()) {
      if (ReadFile(model_ / name) != bytes) names.insert(name);
    }
    return names;
  }

  // `sound` says that nothing is wrong with the model.
  void ExpectNamedError(const Error& error, bool sound) {
    ++tally_.errors;
    const std::string text = error.what();
    const auto is_named = [&](const auto& file) {
      return text.find((model_ / file.first).string()) != std::string::npos;
    };
    EXPECT_TRUE(!sound && std::ranges::any_of(files(), is_named)) << log_ << text;
  }

  bool IsSound() const { return !awaits_accepting_ && DamagedFiles().empty(); }

  void NoteAllSeen() {
    if (!DamagedFiles().empty()) return;
    unseen_.clear();
    awaits_accepting_ = moved_unseen_ = false;
  }

  void Run() {
    Log("run");
    const bool sound = IsSound();
    try {
      Engine engine(model_, options_);
      Session session(engine);
      EXPECT_TRUE(AnswerOf(session) == versions_[truth_].logits) << log_;
      ++tally_.answers;
      NoteAllSeen();
    } catch (const Error& error) {
      ExpectNamedError(error, sound);
    }
  }

  // An engine that is open goes on with the model that it opened, or fails.
  void ChangeUnderARun() {
    if (!IsSound()) return;
    Log("open");
    EngineOptions options = options_;
    options.store.expert_cache_bytes = 0;
    Engine engine(model_, options);
    NoteAllSeen();
    const size_t opened = truth_;
    OneIn(2) ? Replace() : Damage();
    try {
      Session session(engine);
      EXPECT_TRUE(AnswerOf(session) == versions_[opened].logits) << log_;
    } catch (const Error& error) {
      ExpectNamedError(error, /*sound=*/false);
    }
  }

  void Check() {
    // A user accepts changes only where they made them.
    const bool accept = DamagedFiles().empty() && OneIn(2);
    Log(accept ? "accept" : "verify");
    const std::set<std::string> damaged = DamagedFiles();
    try {
      const VerifyReport report = Verify(model_, accept, {options_}).value();
      std::set<std::string> found;
      for (const auto* findings : {&report.originals, &report.small_files}) {
        for (const Finding& finding : *findings) {
          if (finding.verdict == Verdict::kDamaged) found.insert(finding.path.filename());
        }
      }
      EXPECT_TRUE(std::ranges::includes(found, damaged)) << log_;
      // It believes its records over a replacement that no start has taken up.
      const bool may_dispute = !accept && (awaits_accepting_ || replaced_unseen_);
      EXPECT_TRUE(found == damaged || may_dispute) << log_;
      awaits_accepting_ = found != damaged;
      if (found.empty()) NoteAllSeen();
      if (found.empty()) replaced_unseen_ = false;
    } catch (const Error& error) {
      ExpectNamedError(error, damaged.empty());
    }
  }

  void Share() {
    if (!Drives::IsPlugged(root_ / "shares")) return;
    Log("place");
    const bool sound = IsSound();
    const PlaceTarget target = {root_ / "shares"};
    try {
      Place(model_, {&target, 1}, {options_});
      NoteAllSeen();
    } catch (const Error& error) {
      ExpectNamedError(error, sound);
    }
  }

  void Tidy() {
    Log("clean");
    Clean(std::nullopt, /*all=*/false, options_);
    // It forgets the path that a model had before a move which no start has seen.
    if (moved_unseen_ && !published_) {
      Repair();
      for (const auto& [name, bytes] : files()) unseen_.insert(name);
    }
  }

  // The share's drive stays as it is left. The model's is back before the next event.
  void Unplug() {
    if (OneIn(2)) {
      Log("toggle shares");
      return Drives::Toggle(root_ / "shares");
    }
    Log("unplug model");
    Drives::Toggle(model_.parent_path());
    EXPECT_THAT([&] { Engine(model_, options_); },
                FailsWith(ErrorKind::kCheckpoint, model_.string()));
    if (!moved_unseen_) Clean(std::nullopt, /*all=*/false, options_);
    Drives::Toggle(model_.parent_path());
  }

  void Rename() {
    const fs::path drive =
        OneIn(2) || badly_copied_ ? model_.parent_path() : root_ / (OneIn(2) ? "a" : "b");
    const fs::path to = drive / fmt::format("model-{}", Pick(3));
    if (to == model_) return;
    Log("move to " + to.lexically_relative(root_).string());
    if (drive == model_.parent_path()) {
      fs::rename(model_, to);
    } else {
      fs::create_directory(to);
      for (const fs::path& path : ListFolder(model_)) {
        fs::copy_file(path, to / path.filename());
        fs::last_write_time(to / path.filename(), fs::last_write_time(path));
      }
      fs::remove_all(model_);
    }
    model_ = to;
    moved_unseen_ = true;
  }

  void Write(const std::string& name, bool keep_time) {
    const Edit edit = [&](std::string& bytes) { bytes = files().at(name); };
    keep_time ? RewriteKeepingTime(model_ / name, edit)
              : WriteFile(model_ / name, files().at(name));
    unseen_.insert(name);
  }

  void Install(bool keep_times, bool publish) {
    fs::remove(model_ / kPullManifestFile);
    fs::remove(model_ / "SHA256SUMS");
    std::string hashes;
    for (const auto& [name, bytes] : files()) {
      Write(name, keep_times);
      hashes += fmt::format("{}  {}\n", Sha256Of(bytes), name);
    }
    if (publish) WriteFile(model_ / "SHA256SUMS", hashes);
    published_ = publish;
    badly_copied_ = false;
  }

  void Replace() {
    const size_t before = truth_;
    truth_ = (truth_ + 1 + Pick(versions_.size() - 1)) % versions_.size();
    const bool keep_times = OneIn(3), publish = OneIn(3);
    Log(fmt::format("replace by {}{}{}", truth_, keep_times ? ", same times" : "",
                    publish ? ", with hashes" : ""));
    Install(keep_times, publish);
    // With the same times it may look like damage, and so does a content that `verify` disputed.
    // The fine-tune differs in the fewest places that count, so known damage can outweigh them.
    const bool outweighed = ever_damaged_ && before != kUnrelated && truth_ != kUnrelated;
    awaits_accepting_ = !publish && (keep_times || ever_disputed_ || outweighed);
    ever_disputed_ = replaced_unseen_ = true;
  }

  void Pull() {
    Log(fmt::format("pull {}", truth_ = Pick(versions_.size())));
    fs::remove_all(model_);
    hub::Pull({.repository = fmt::format("someone/version-{}", truth_),
               .folders = {model_},
               .connections = 1,
               .state_dir = options_.state_dir,
               .chunk_maps = ChunkMapsOf});
    published_ = true;
    awaits_accepting_ = badly_copied_ = false;
  }

  void Repair() {
    Log("repair");
    const bool keep_times = OneIn(2);
    for (const std::string& name : DamagedFiles()) Write(name, keep_times);
    badly_copied_ = false;
  }

  // Nothing can tell damage to a file that Sluice has not yet read and that has no publisher's
  // hash.
  void Damage() {
    const auto& [name, good] =
        *std::next(files().begin(), static_cast<ptrdiff_t>(Pick(files().size())));
    const bool is_shard = name.ends_with(".safetensors");
    if ((unseen_.contains(name) && !published_) || (!is_shard && name != kConfigFile)) return;
    const size_t offset = is_shard ? Pick(good.size()) : good.find("1e-5") + 3;
    const Edit zeros = [&](std::string& bytes) {
      std::fill_n(&bytes[offset], std::min<size_t>(9000, bytes.size() - offset), '\0');
    };
    const Edit edit = is_shard && OneIn(2) ? zeros : BitAt(offset);
    const size_t kind =
        Pick(is_shard && !moved_unseen_ && !replaced_unseen_ && !badly_copied_ ? 3 : 2);
    Log(fmt::format("damage {} at {} in way {}", name, offset, kind));
    ever_damaged_ = true;
    if (kind == 0) drives_.Decay(model_ / name, edit);
    if (kind == 1) RewriteKeepingTime(model_ / name, edit);
    if (kind != 2) return;
    // A copy from a good backup goes wrong, and leaves a new modification time. Three such
    // faults at once would pass for new weights.
    WriteFile(model_ / name, good);
    Rewrite(model_ / name, edit);
    unseen_.insert(name);
    badly_copied_ = true;
  }

  void SpoilDerivedFile() {
    const std::set<fs::path> kinds = {".share", ".packed", ".prefix", ".block", ".json", ".id"};
    std::vector<fs::path> paths;
    for (const fs::path& folder : {root_ / "state", root_ / "shares"}) {
      std::error_code missing;
      for (const auto& entry : fs::recursive_directory_iterator(folder, missing)) {
        if (kinds.contains(entry.path().extension())) paths.push_back(entry.path());
      }
    }
    if (paths.empty()) return;
    std::ranges::sort(paths);
    const fs::path& path = paths[Pick(paths.size())];
    Log("spoil " + path.filename().string());
    RewriteKeepingTime(path, BitAt(Pick(fs::file_size(path))));
  }

  std::span<const Version> versions_;
  std::mt19937 random_;
  Tally& tally_;
  TempDir dir_;
  fs::path root_;
  Drives drives_;
  EngineOptions options_;
  fs::path model_ = root_ / "a" / "model-0";
  std::string log_;

  size_t truth_ = 0;              // The version that the user last put there.
  bool published_ = false;        // Its folder has the publisher's hashes.
  std::set<std::string> unseen_;  // The files that were written since Sluice last read them.
  bool moved_unseen_ = false;     // No start has seen the model at its present path.
  bool replaced_unseen_ = false;  // `verify` may know only an earlier version.
  bool badly_copied_ = false;
  bool ever_damaged_ = false;
  bool ever_disputed_ = false;
  bool awaits_accepting_ = false;  // Runs may fail until `verify --accept-changes`.
};

class Lifetimes : public testing::TestWithParam<uint32_t> {};
INSTANTIATE_TEST_SUITE_P(Thousand, Lifetimes, testing::Range(0u, 4u));

TEST_P(Lifetimes, EachAnswerIsTheTrueModelsOrAnErrorThatNamesTheFile) {
  const std::vector<Version> versions = MakeVersions();
  std::map<std::string, Files> repositories;
  for (size_t i = 0; i < versions.size(); ++i) {
    repositories[fmt::format("someone/version-{}", i)] = versions[i].files;
    ASSERT_NE(versions[i].logits, versions[(i + 1) % versions.size()].logits);
  }
  const LoopbackHub hub(repositories);
  const std::string asked = Variable("SLUICE_SCHEDULES");
  const uint32_t count = asked.empty() ? 250 : std::stoul(asked);
  Tally tally;
  for (uint32_t i = 0; i < count && !HasFailure(); ++i) {
    SCOPED_TRACE(4 * i + GetParam());
    Lifetime(versions, 4 * i + GetParam(), tally).Play();
  }
  std::cout << count << " schedules: " << tally.answers << " answers, " << tally.errors
            << " errors\n";
  EXPECT_GT(tally.answers, count);
  EXPECT_GT(tally.errors, count / 4);
}

}  // namespace
}  // namespace sluice::test
