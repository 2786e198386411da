#include <algorithm>
#include <functional>

#include "base/environment.h"
#include "cli/commands/commands.h"
#include "cli/shared/answer_printer.h"
#include "cli/shared/console.h"
#include "cli/shared/input.h"
#include "cli/shared/input_budget.h"
#include "cli/shared/interrupt.h"
#include "cli/shared/line_editor.h"
#include "cli/shared/prompt.h"
#include "cli/shared/report.h"
#include "engine/session.h"
#include "serve/batch/footprint.h"

namespace sluice::cli {
namespace {

constexpr std::string_view kHelp =
    "Ctrl-C stops an answer. /image FILE shows it with the next message; /new starts over; /exit "
    "or Ctrl-D leaves. For several lines, "
    R"(put """ on a line before and after them.)";
constexpr std::string_view kFence = R"(""")";
// What Load leaves room for; a longer first message makes its own.
constexpr size_t kExpectedPromptTokens = 128;

// Absent at the end of the input. Ctrl-C gives an empty message.
std::optional<std::string> ReadMessage(LineEditor& editor, const SizeCheck& check) {
  std::optional<InterruptScope> interrupt_scope;
  if (editor.interactive()) interrupt_scope.emplace(InterruptScope::IdleSleep::kAllowed);
  std::optional<std::string> message = editor.Read("> ", check);
  const auto read_more = [&] {
    return editor.Read("| ", [&](const std::string& name, uint64_t bytes) {
      check("the message up to " + name, message->size() + bytes);
    });
  };
  if (message == kFence) {
    message = "";
    const char* separator = "";
    for (auto line = read_more(); line && line != kFence; line = read_more()) {
      *message += std::exchange(separator, "\n") + *line;
    }
  }
  // A paste of several lines is one message: each would otherwise cost a turn of minutes.
  while (message && editor.MoreIsWaiting()) {
    const std::optional<std::string> line = read_more();
    if (!line) break;
    *message += '\n' + *line;
  }
  if (!InterruptScope::interrupted()) return message;
  Note("\nUse /exit or Ctrl-D to leave.");
  return "";
}

// Empty unless the message is one word after a slash, so that a path is still a message.
std::string_view CommandIn(std::string_view message) {
  const std::string_view word = message.substr(0, message.find_last_not_of(" \t\n") + 1);
  const bool command = word.starts_with('/') &&
                       word.find_first_not_of("abcdefghijklmnopqrstuvwxyz?", 1) == word.npos;
  return command ? word : "";
}

// Of "/image FILE", without the quotes and backslashes that dropping a file on a terminal adds.
std::optional<std::string> ImageIn(std::string_view message) {
  constexpr std::string_view kCommand = "/image ", kAround = " \t'\"";
  if (!message.starts_with(kCommand)) return std::nullopt;
  message.remove_prefix(
      std::min(message.find_first_not_of(kAround, kCommand.size()), message.size()));
  std::string path(message.substr(0, message.find_last_not_of(kAround) + 1));
  std::erase(path, '\\');
  return path.starts_with("~/") ? Variable("HOME") + path.substr(1) : path;
}

// Keeps the ids that the model really wrote, which encoding its text again need not give, so that
// each turn computes only its own tokens.
class Conversation {
 public:
  Conversation(Engine& engine, const api::TextProcessor& processor, const GenerationArgs& args)
      : engine_(engine),
        processor_(processor),
        format_(processor.format()),
        args_(args),
        session_(engine),
        input_claim_(engine.memory().budget()) {}

  bool Load() {
    const InterruptScope interrupt_scope;
    return session_.scheduler().Load(kExpectedPromptTokens, meter_.Watch());
  }

  PrefixCache& prefixes() { return session_.scheduler().prefixes(); }
  void Clear() {
    so_far_ = {};
    images_.clear();
    image_bytes_ = 0;
  }

  // The SizeCheck for a message. It makes room for tokenizing one of that length.
  void MakeRoomForMessage(const std::string& name, uint64_t bytes) {
    CheckPromptLength(name, bytes, processor_);
    MakeRoom(name, bytes * batch::kTokenizingBytesPerByte);
  }

  void ShowFile(const std::string& path) {
    ImagePtr image = ReadImage(path, [this](const std::string& name, uint64_t bytes) {
      MakeRoom(name, bytes * kImageBytesPerByte);
    });
    const uint64_t bytes = image->bytes().size();
    Show(std::move(image));
    image_bytes_ += bytes;
  }

  // With the next message.
  void Show(ImagePtr image) {
    processor_.vision_support().config();
    images_.push_back(std::move(image));
  }

  // A message that gets no answer at all is forgotten.
  Finish Say(const std::string& message) {
    const InterruptScope interrupt_scope;
    MakeRoomForMessage("the message", message.size());
    const ChatMessage user = UserMessage(std::exchange(images_, {}), message);
    const api::Opening opening =
        api::OpenChat(processor_, FirstTurn(args_, user), LaterPrompt(user));
    input_claim_.Resize({std::min(image_bytes_, input_claim_.room().host)});
    api::Reply reply(processor_, opening, args_.defaults.settings);
    Request request = reply.MakeRequest();
    AnswerPrinter printer;
    printer.Follow(reply, processor_);
    request.watcher = meter_.Watch();

    meter_.Clear();
    reply.Finish(session_.Generate(request));
    const Answer& answer = reply.answer();
    printer.EndLine();
    WarnIfOutOfPositions(engine_.checkpoint(), request, answer);
    Note(DescribeAnswer(answer));
    if (!answer.tokens.empty()) {
      so_far_ = {request.prompt, request.images};
      answer_ = answer.tokens;
    }
    if (answer.error) throw Error(*answer.error);
    return answer.finish;
  }

 private:
  // The weights have filled the budget by now, so they must give way before a large input is read.
  void MakeRoom(const std::string& name, uint64_t bytes) {
    const uint64_t needed = image_bytes_ + bytes;
    if (needed <= input_claim_.size().host + batch::kUnclaimedBytes) return;
    session_.scheduler().Plan(1);  // This gives back the memory of the last turn's passes.
    CheckInputRoom(name, needed, input_claim_.room().host);
    engine_.memory().Resize(input_claim_, {std::min(needed, input_claim_.room().host)},
                            /*pass_rows=*/1);
  }

  // Empty for the first.
  api::TokenizedPrompt LaterPrompt(const ChatMessage& user) const {
    if (so_far_.ids.empty()) return {};
    api::TokenizedPrompt tokenized = so_far_;
    tokenized.Append(processor_, {answer_});
    tokenized.Append(processor_, format_.ComposeNextTurn(answer_, user, args_.defaults.effort));
    format_.DropOldReasoning(tokenized.ids);
    return tokenized;
  }

  Engine& engine_;
  const api::TextProcessor& processor_;
  const ChatFormat& format_;
  const GenerationArgs& args_;
  Session session_;
  MemoryBudget::Claim input_claim_;  // For the input that is being read, and for `image_bytes_`.
  uint64_t image_bytes_ = 0;         // The files that /image has added to this conversation.
  ProgressMeter meter_;
  std::vector<ImagePtr> images_;
  api::TokenizedPrompt so_far_;  // The prompt of the last turn.
  std::vector<TokenId> answer_;
};

}  // namespace

int ChatCommand(const ChatArgs& args) {
  Engine engine(args.model, args.engine);
  const api::TextProcessor processor(engine.checkpoint());
  const std::vector<ImagePtr> images = ReadImages(args.generation.images, engine);
  LineEditor editor;
  Conversation conversation(engine, processor, args.generation);
  for (const ImagePtr& image : images) conversation.Show(image);
  Note(fmt::format("Model: {}, on {}.", ModelName(engine.checkpoint()),
                   engine.backend().info().description));
  if (!conversation.Load()) return kExitInterrupted;
  Note(DescribeMemory(engine));
  if (editor.interactive()) Note(kHelp);
  // mpirun hands on what a person types through a pipe.
  const bool relayed = args.engine.make_peers != nullptr;
  int status = kExitDone;
  const SizeCheck check = std::bind_front(&Conversation::MakeRoomForMessage, &conversation);

  while (const std::optional<std::string> message = ReadMessage(editor, check)) {
    const std::string_view command = CommandIn(*message);
    if (command == "/exit" || command == "/quit") break;
    if (command == "/new" || command == "/clear") {
      conversation.Clear();
    } else if (!command.empty()) {
      if (command != "/help" && command != "/image")
        Warn(fmt::format("there is no command {}.", command));
      Note(kHelp);
    } else if (message->find_first_not_of(" \t\n") != std::string::npos) {
      try {
        if (const std::optional<std::string> path = ImageIn(*message)) {
          conversation.ShowFile(*path);
        } else if (conversation.Say(*message) == Finish::kInterrupted && !editor.interactive()) {
          return kExitInterrupted;
        }
      } catch (const Error& error) {
        // A person can go on with a shorter message; a script should not go on unaware.
        if (!editor.interactive()) {
          if (!relayed || error.kind() == ErrorKind::kCluster) throw;
          status = kExitFailed;
        }
        ReportError(error.what());
      }
    }
  }
  NoteWear(conversation.prefixes());
  return status;
}

}  // namespace sluice::cli
