// Strategies, replay and the T4 format, on a synthetic space.

#include <algorithm>
#include <cmath>

#include "tests/tune/fixture.h"

namespace shapejit::tune {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

// Convex in `tile` and `unroll`, with its minimum at tile=512 unroll=2. `lanes=2` fails, and `idle` changes no code.
Result MakeRecording(int stride = 1) {
  const Space space{{{"idle", {1, 2}, 0},
                     {"lanes", {0, 1, 2}, 0},
                     {"tile", {8, 16, 32, 64, 128, 256, 512, 1024}, 0},
                     {"unroll", {1, 2, 3, 4, 5, 6, 7, 8}, 0}}};
  Result result{.signature = "<made up>", .search = Search(space, 0), .floor_seconds = 0.5e-3};
  for (std::uint64_t i = 0; i < space.Size(); i += stride) {
    const Point point = space.At(i);
    Trial trial{.point = point, .code = 1 + i % 192, .is_evaluation = i < 192, .timing_seconds = i < 192 ? 1.0 : 0};
    if (point[1] == 2) {
      trial.outcome = Outcome::kRunFailed;
      trial.error = "<script>";
    } else {
      trial.seconds = 1e-3 * (1 + 0.2 * std::abs(point[2] - 6) + 0.1 * std::abs(point[3] - 1) + 0.3 * point[1]);
    }
    result.search.Add(trial);
  }
  return result;
}

std::vector<Point> ListPoints(const Result& result) {
  std::vector<Point> points;
  for (const Trial& trial : result.search.trials()) points.push_back(trial.point);
  return points;
}

class StrategyTest : public ::testing::TestWithParam<std::string> {};
INSTANTIATE_TEST_SUITE_P(, StrategyTest, ::testing::ValuesIn(StrategyNames()));

TEST_P(StrategyTest, CoversTheSpaceAndEvaluatesEachBinaryOnce) {
  const Result result = Replay(MakeRecording(), {.strategy = GetParam()});
  EXPECT_EQ(result.stop, Stop::kExhausted);
  EXPECT_EQ(result.search.trials().size(), 384);
  EXPECT_EQ(result.search.evaluations(), 192);
  EXPECT_EQ(result.elapsed_seconds, 192);
  EXPECT_THAT(result.schedule, HasSubstr("tile=512 unroll=2"));
}

TEST_P(StrategyTest, StaysWithinASparseRecording) {
  const Result recording = MakeRecording(/*every=*/5);
  EXPECT_THAT(ListPoints(Replay(recording, {.strategy = GetParam()})),
              ::testing::UnorderedElementsAreArray(ListPoints(recording)));
}

TEST_P(StrategyTest, FollowsItsSeed) {
  const auto path = [&](std::uint64_t seed) {
    return ListPoints(Replay(MakeRecording(), {.strategy = GetParam(), .seed = seed, .evaluations = 30}));
  };
  EXPECT_EQ(path(1), path(1));
  EXPECT_EQ(path(1) == path(2), GetParam() == "exhaustive");
}

TEST(SearchTest, GuidedNeedsAtMostHalfOfRandomsEvaluations) {
  const Result recording = MakeRecording();
  const auto median_to_best = [&](const std::string& strategy) {
    Result with_floor = recording;
    with_floor.floor_seconds = 1e-3;  // Stops at the best.
    std::vector<int> counts;
    for (std::uint64_t seed = 0; seed < 15; ++seed)
      counts.push_back(Replay(with_floor, {.strategy = strategy, .seed = seed}).search.evaluations());
    std::ranges::sort(counts);
    return counts[counts.size() / 2];
  };
  EXPECT_LE(2 * median_to_best("guided"), median_to_best("random"));
}

TEST(SearchTest, ABudgetInSecondsCountsTheRecordedCosts) {
  EXPECT_EQ(Replay(MakeRecording(), {.strategy = "random", .seconds = 10}).search.evaluations(), 10);
}

TEST(SearchTest, AFaultyStrategyCannotHangOrCrashIt) {
  const auto replay_constant_strategy = [](const std::optional<Point>& point) {
    return Replay(MakeRecording(5), {.custom_strategy = [=](const Search&) { return point; }});
  };
  EXPECT_EQ(replay_constant_strategy(std::nullopt).stop, Stop::kStrategyEnded);
  const Result stalled = replay_constant_strategy(Point{0, 0, 0, 1});
  EXPECT_EQ(stalled.stop, Stop::kStalled);
  EXPECT_EQ(stalled.search.trials().back().outcome, Outcome::kNotInSpace);
  EXPECT_THAT([&] { replay_constant_strategy(Point{0, 0, 0, 8}); },
              ThrowsMessage<Error>(HasSubstr("an index into the values")));
  EXPECT_THAT([&] { replay_constant_strategy(Point{0}); }, ThrowsMessage<Error>(HasSubstr("4 knobs")));
}

TEST(ResultsTest, SurviveTheT4Format) {
  const Result original = MakeRecording();
  const Result read = FromT4(ToT4(original));
  EXPECT_EQ(read.search.space().knobs, original.search.space().knobs);
  EXPECT_EQ(read.search.evaluations(), 192);
  EXPECT_DOUBLE_EQ(read.floor_seconds, original.floor_seconds);
  ASSERT_EQ(ListPoints(read), ListPoints(original));
  for (const Trial& trial : original.search.trials()) {
    const Trial& again = *read.search.Find(trial.point);
    EXPECT_DOUBLE_EQ(again.seconds, trial.seconds);
    EXPECT_EQ(std::tie(again.outcome, again.error, again.code), std::tie(trial.outcome, trial.error, trial.code));
  }
}

TEST(ResultsTest, ThatCannotBeReplayedAreRejectedByName) {
  const auto make_call = [](const std::string& results) {
    return [results] { FromT4(R"({"results":[)" + results + "]}", "r.json"); };
  };
  const auto result = [](const std::string& configuration, const std::string& time = "1") {
    return R"({"invalidity":"correct","times":{},"configuration":{)" + configuration +
           R"(},"measurements":[{"name":"time","value":)" + time + "}]}";
  };
  EXPECT_NO_THROW(make_call(result(R"("a":1)"))());
  EXPECT_THAT(make_call("{"), ThrowsMessage<Error>(HasSubstr("r.json: not T4 results")));
  EXPECT_THAT(make_call(""), ThrowsMessage<Error>(HasSubstr("no correct result")));
  EXPECT_THAT(make_call(result(R"("a":"x")")), ThrowsMessage<Error>(HasSubstr("'a' is not an integer")));
  EXPECT_THAT(make_call(result(R"("a":1)", "-1")), ThrowsMessage<Error>(HasSubstr("not a possible time")));
  EXPECT_THAT(make_call(result(R"("a":1)") + "," + result(R"("b":1)")),
              ThrowsMessage<Error>(HasSubstr("the same parameters")));
}

TEST(ResultsTest, TheReportIsSelfContainedAndEscaped) {
  const std::string page = ToHtml(Replay(MakeRecording(), {.strategy = "random"}));
  for (const char* part :
       {"Convergence", "Spread", "Distance to the floor", "each value of unroll", "&#60;script&#62;"})
    EXPECT_THAT(page, HasSubstr(part));
  for (const char* part : {"<script", "<made", "http", "src=", "nan", "inf"}) EXPECT_THAT(page, Not(HasSubstr(part)));
}

}  // namespace
}  // namespace shapejit::tune
