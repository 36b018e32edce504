#include "services/turns/model/model_api.h"

#include "services/turns/model/answer_reader.h"
#include "services/turns/model/retry_policy.h"
#include "services/turns/model/server_tools.h"
#include "support.h"

namespace carrel::turns {
namespace {

TEST(ModelRoutes, TheKeyServesOnlyGeneratingAndLookingUp) {
  using enum ModelApi;
  struct Route {
    ModelApi api;
    const char* method;
    const char* path;
    std::optional<RequestKind> want;
  };
  for (const Route& row : std::to_array<Route>({
           {anthropic, "POST", "/v1/messages", RequestKind::generate},
           {anthropic, "POST", "/v1/messages/count_tokens", RequestKind::look_up},
           {anthropic, "GET", "/v1/models/claude-sonnet-4-6", RequestKind::look_up},
           {openai, "POST", "/v1/responses", RequestKind::generate},
           {openai, "POST", "/v1/responses/compact", RequestKind::generate},
           {openai, "POST", "/v1/chat/completions", RequestKind::generate},
           {openai, "GET", "/v1/models", RequestKind::look_up},
           {gemini, "POST", "/v1beta/models/gemini-2.5-pro:streamGenerateContent",
            RequestKind::generate},
           {gemini, "POST", "/v1/models/m:generateContent", RequestKind::generate},
           {gemini, "POST", "/v1beta/models/m:countTokens", RequestKind::look_up},
           {anthropic, "GET", "/v1/messages"},
           {anthropic, "POST", "/v1/messages/batches"},
           {anthropic, "POST", "/v1/responses"},
           {openai, "POST", "/v1/files"},
           {openai, "GET", "/v1/responses/resp_1"},
           {openai, "DELETE", "/v1/models/tuned"},
           {openai, "GET", "/v1/models/../files"},
           {openai, "GET", "/v1/models/%2e%2e/files"},
           {openai, "GET", "/v1/models//files"},
           {gemini, "POST", "/v1beta/models/m:batchGenerateContent"},
           {gemini, "POST", "/v1beta/files#/models/m:generateContent"},
           {gemini, "GET", ""},
       }))
    EXPECT_EQ(request_kind_of(row.api, row.method, row.path), row.want)
        << row.method << " " << row.path;
}

TEST(ModelRoutes, ABaseIsJoinedAsItsSdkJoinsIt) {
  for (const auto& [api, base, target, want] : std::to_array<std::array<const char*, 4>>({
           {"anthropic", "", "/v1/messages?beta=true", "/v1/messages?beta=true"},
           {"anthropic", "/", "/v1/messages", "/v1/messages"},
           {"anthropic", "/v1", "/v1/messages", "/v1/messages"},
           {"anthropic", "/anthropic", "/v1/messages", "/anthropic/v1/messages"},
           {"anthropic", "/v1/a/g/anthropic", "/v1/messages", "/v1/a/g/anthropic/v1/messages"},
           {"gemini", "/v1/a/g/google", "/v1beta/models", "/v1/a/g/google/v1beta/models"},
           {"openai", "", "/v1/responses", "/v1/responses"},
           {"openai", "/v1/", "/v1/responses", "/v1/responses"},
           {"openai", "/api/v4", "/v1/responses", "/api/v4/responses"},
           {"openai", "/v1beta/openai", "/v1/models", "/v1beta/openai/models"},
           {"openai", "/vendor", "/v1/models", "/vendor/models"},
       }))
    EXPECT_EQ(upstream_url(must(parse_model_api(api)), concat("http://v1.test:80", base), target),
              concat("http://v1.test:80", want));
}

TEST(ModelRequests, TheVendorsOwnToolsAreRemovedOrRefused) {
  for (
      const auto& [api, body, want] : std::to_array<std::array<const char*, 3>>({
          {"anthropic", R"({"tools":[{"name":"Bash"},{"type":"bash_20250124","name":"bash"}]})",
           "; Bash bash"},
          {"anthropic",
           R"({"tools":[{"name":"Bash"},{"type":"web_fetch_20250910","name":"web_fetch"}]})",
           "web_fetch; Bash"},
          {"anthropic", R"({"tools":[{"type":"web_search_20250305","name":"web_search"}]})",
           "needs web_search; "},
          {"anthropic", R"({"tools":[{"name":"Bash"}],"mcp_servers":[{"url":"https://a.test"}]})",
           "needs mcp_servers; Bash"},
          {"anthropic", R"({"mcp_servers":[],"container":null})", "; "},
          {"anthropic",
           R"({"messages":[{"content":[{"source":{"type":"url","url":"https://a.test"}}]}]})",
           "needs fetch_url; "},
          {"anthropic",
           R"({"messages":[{"content":[{"type":"tool_use","input":{"source":"https://a.test"}}]}]})",
           "; "},
          {"openai",
           R"({"tools":[{"type":"function","name":"f"},{"type":"web_search"},{"type":"new"}]})",
           "web_search new; f"},
          {"openai",
           R"({"input":[{"type":"additional_tools","tools":[{"type":"custom","name":"f"},{"type":"mcp"}]}]})",
           "mcp; f"},
          {"openai", R"({"tools":[{"type":"shell","environment":{"type":"container_auto"}}]})",
           "needs shell; "},
          {"anthropic",
           R"({"messages":[{"content":[{"type":"search_result","source":"https://a.test"}]}]})",
           "; "},
          {"openai", R"({"messages":[{"content":[{"video_url":{"url":"https:a.test"}}]}]})",
           "needs fetch_url; "},
          {"openai", R"({"web_search_options":{}})", "needs web_search_options; "},
          {"openai", R"({"input":[{"content":[{"image_url":"https://a.test/?x"}]}]})",
           "needs fetch_url; "},
          {"openai",
           R"({"messages":[{"content":[{"image_url":{"url":"data:image/png;base64,AA"}}]}]})",
           "; "},
          {"gemini", R"({"tools":[{"functionDeclarations":[{"name":"f"}],"googleSearch":{}}]})",
           "googleSearch; f"},
          {"gemini", R"({"tools":{"url_context":{}}})", "needs url_context; "},
          {"gemini", R"({"contents":[{"parts":[{"fileData":{"fileUri":"https://a.test"}}]}]})",
           "needs fetch_url; "},
      })) {
    json::value request = must(parse_json(body, ""));
    const ServerTools found = remove_server_tools(must(parse_model_api(api)), request);
    EXPECT_EQ(concat(found.are_needed ? "needs " : "", join(found.names, " "), "; ",
                     join(tools_offered(request), " ")),
              want)
        << body;
    const ServerTools left = remove_server_tools(must(parse_model_api(api)), request);
    EXPECT_TRUE(found.are_needed || left.names.empty()) << body;
  }
}

TEST(ModelRetries, GoOnForMinutesUnlessTheyAreCounted) {
  using namespace std::chrono_literals;
  const std::vector<std::pair<RetryFacts, int64_t>> rows{
      {{}, 500},
      {{.chance = 1}, 375},
      {{.attempts = 3}, 2000},
      {{.attempts = 40, .failing_for = 3min}, 15'000},
      {{.attempts = 40, .failing_for = 4min}, -1},
      {{.asked_wait = 90s}, 90'000},
      {{.asked_wait = 1h}, -1},
      {{.attempts = 9, .minor_attempts = 3}, 15'000},
      {{.attempts = 4, .minor_attempts = 4}, -1},
      {{.most_retries = 0}, -1},
      {{.attempts = 20, .most_retries = 20, .failing_for = 5min}, 15'000},
  };
  for (const auto& [facts, want] : rows)
    EXPECT_EQ(wait_before_retry(facts).value_or(-1ms).count(), want) << facts.attempts;
}

TEST(ModelRetries, WaitAsLongAsTheServerAsks) {
  EXPECT_EQ(asked_wait("250", "9", "try again in 1s").count(), 250);
  EXPECT_EQ(asked_wait("", "1.5", "try again in 9s").count(), 1500);
  EXPECT_EQ(asked_wait("", std::string(99, '9'), "").count(), 86'400'000);
  for (const auto& [error, want] : std::to_array<std::pair<const char*, int64_t>>({
           {R"({"details":[{"retryDelay": "12s"}]})", 12'000},
           {"Please try again in 1.2s. Visit", 1200},
           {"Please try again in 350ms.", 350},
           {"Please try again in 1m30s.", 90'000},
           {"Please retry after 20 seconds.", 20'000},
           {"Try again in a while", 0},
           {"try again in ", 0},
       }))
    EXPECT_EQ(asked_wait("", "Wed, 30 Dec 2026 05:00:00 GMT", error).count(), want) << error;
}

TEST(ModelRequests, ToolsAreFoundUnderEachHarnesssPrefix) {
  const std::vector<std::string> wanted{"lint_Check-all", "check"};
  for (
      const char* body : {
          R"({"tools":[{"name":"Bash"},{"name":"mcp__carrel__lint_Check-all"}]})",
          R"({"tools":[{"type":"namespace","name":"mcp__carrel","tools":[{"name":"lint_check_all"}]}]})",
          R"({"input":[{"type":"additional_tools","tools":[{"name":"lint_Check-all"}]}]})",
          R"({"tools":[{"type":"function","function":{"name":"carrel_lint_Check-all"}}]})",
          R"({"tools":[{"functionDeclarations":[{"name":"mcp_carrel_lint_Check-all"}]}]})",
          R"({"tools":[{"name":"carrel_lint_Check-all"},{"name":"mcp__other__check"}]})",
          R"({"tools":[{"name":"carrel_lint_Check-all"},{"name":"carrel_spell_check"}]})",
      })
    EXPECT_EQ(join(tools_left_out(wanted, tools_offered(must(parse_json(body, "")))), " "), "check")
        << body;
  for (const char* body : {"[]", R"({"tools":7})", R"({"input":[{"name":"check"},3]})"})
    EXPECT_TRUE(tools_offered(must(parse_json(body, ""))).empty()) << body;
}

TEST(ModelRequests, ANoticeIsCarriedOnlyBesideItsMark) {
  EXPECT_TRUE(carries(must(parse_json(R"({"a":[1,{"b":"<t2> gone"}]})", "")), "<t2>", "gone"));
  EXPECT_FALSE(carries(must(parse_json(R"(["<t1> gone","<t2>"])", "")), "<t2>", "gone"));
}

std::string told_of(const Failure& failure) {
  return concat(code_name(failure.error.code), failure.retryable ? " passing" : " lasting");
}

TEST(ModelAnswers, ARefusalSaysWhatTheServerSaid) {
  for (const int status : {408, 429, 500, 529})
    EXPECT_EQ(told_of(refusal_by_model(status, "")), "model_error passing") << status;
  for (const int status : {302, 400, 401, 404, 501})
    EXPECT_EQ(told_of(refusal_by_model(status, "")), "model_error lasting") << status;
  EXPECT_EQ(told_of(refusal_by_model(429, R"({"error":{"code":"insufficient_quota"}})")),
            "model_error lasting");
  for (const char* body :
       {R"({"error":{"message":"bad key"}})", R"([{"error":{"message":"bad key"}}])", "bad key\n"})
    EXPECT_EQ(refusal_by_model(401, body).error.message,
              "the model answered with status 401: bad key");
}

// Of an answer to a request of 400 bytes, which arrives in pieces of `cut`.
std::string reading_of(bool is_stream, std::string_view bytes, size_t cut) {
  AnswerReader reader(is_stream, 400);
  for (size_t at = 0; at < bytes.size(); at += cut) reader.feed(bytes.substr(at, cut));
  reader.finish();
  if (reader.failure()) return told_of(*reader.failure());
  if (reader.shortfall()) return "unfinished " + told_of(*reader.shortfall());
  const Usage usage = reader.usage();
  return concat(reader.is_whole() ? "whole " : "broken ", usage.input_tokens, "+",
                usage.output_tokens, usage.estimated ? " estimated" : "");
}

TEST(ModelAnswers, AStreamReadsTheSameHoweverItIsCut) {
  const std::string opening =
      R"({"type":"message_start","message":{"stop_reason":null,"usage":)"
      R"({"input_tokens":3,"cache_read_input_tokens":4,"output_tokens":1}}})";
  const std::string words = R"({"choices":[{"delta":{"content":"twelve €s."}}],"usage":null})";
  const std::vector<std::pair<std::vector<std::string>, std::string>> rows{
      {{opening, R"({"type":"message_delta","delta":{},"usage":{"output_tokens":9}})",
        R"({"type":"message_stop"})"},
       "whole 7+9"},
      {{opening}, "broken 7+1 estimated"},
      {{opening, R"({"type":"message_delta","delta":{"stop_reason":"refusal"}})"},
       "model_refused lasting"},
      {{opening, R"({"type":"error","error":{"type":"overloaded_error","message":"m"}})"},
       "model_error passing"},
      {{R"({"type":"response.created","response":{"usage":null,"error":null}})",
        R"({"type":"response.completed","response":{"usage":{"input_tokens":7,"output_tokens":9}}})"},
       "whole 7+9"},
      {{R"({"type":"response.failed","response":{"error":{"code":"context_length_exceeded"}}})"},
       "model_error lasting"},
      {{R"({"type":"response.incomplete","response":{"incomplete_details":{"reason":"content_filter"}}})"},
       "model_refused lasting"},
      {{R"({"type":"error","code":"insufficient_quota","message":"m"})"}, "model_error lasting"},
      {{words, R"({"choices":[],"usage":{"prompt_tokens":7,"completion_tokens":9}})", "[DONE]"},
       "whole 7+9"},
      {{words, "[DONE]"}, "whole 100+3 estimated"},
      {{words, "{junk"}, "broken 100+3 estimated"},
      {{R"({"usage":{"prompt_tokens":-7,"completion_tokens":1.5}})", "[DONE]"},
       "whole 100+0 estimated"},
      {{R"({"usageMetadata":{"promptTokenCount":7,"candidatesTokenCount":2}})",
        R"({"candidates":[{"finishReason":"STOP"}],"usageMetadata":)"
        R"({"promptTokenCount":7,"candidatesTokenCount":5,"thoughtsTokenCount":4}})"},
       "whole 7+9"},
      {{R"({"candidates":[{"finishReason":"SAFETY"}]})"}, "model_refused lasting"},
      {{R"({"candidates":[{"finishReason":"MAX_TOKENS"}]})"}, "unfinished model_error lasting"},
      {{R"({"candidates":[{"finishReason":"MALFORMED_FUNCTION_CALL"}]})"},
       "unfinished model_error passing"},
      {{R"({"choices":[{"finish_reason":"length"}]})", "[DONE]"}, "unfinished model_error lasting"},
      {{opening, R"({"type":"message_delta","delta":{"stop_reason":"max_tokens"}})"},
       "unfinished model_error lasting"},
      {{R"({"type":"response.incomplete","response":{}})"}, "unfinished model_error passing"},
      {{R"({"error":"the runner has stopped"})"}, "model_error passing"},
      {{R"({"error":{"code":402,"message":"m"}})"}, "model_error lasting"},
      {{opening, R"({"type":"error","error":{"type":"authentication_error"}})"},
       "model_error lasting"},
      {{R"({"promptFeedback":{"blockReason":"OTHER"}})"}, "model_refused lasting"},
  };
  for (const auto& [events, want] : rows) {
    for (const char* gap : {"\n\n", "\r\n\r\n: alive\r\nevent: any\r\n"}) {
      const std::string bytes = "data: " + join(events, concat(gap, "data: "));
      for (size_t cut = 1; cut <= bytes.size(); ++cut)
        ASSERT_EQ(reading_of(true, bytes, cut), want) << bytes << " in pieces of " << cut;
    }
  }
}

TEST(ModelAnswers, ThatHaveNeitherTextNorCallAreEmpty) {
  for (const auto& [event, want] : std::to_array<std::array<const char*, 2>>({
           {R"({"candidates":[{"content":{"role":"model"},"finishReason":"STOP"}]})", "empty"},
           {R"({"candidates":[{"content":{"parts":[{"text":""},{"thoughtSignature":"a"}]}}]})",
            "empty"},
           {R"({"candidates":[{"content":{"parts":[{"text":"Hm","thought":true}]}}]})",
            "begun empty"},
           {R"({"candidates":[{"content":{"parts":[{"text":"a"}]}}]})", "begun "},
           {R"({"candidates":[{"content":{"parts":[{"functionCall":{}}]}}]})", "begun call "},
           {R"({"choices":[{"delta":{"role":"assistant","content":""}}]})", "empty"},
           {R"({"choices":[{"delta":{"tool_calls":[{}]}}]})", "begun call "},
           {R"({"type":"message_start","message":{"content":[]}})", "empty"},
           {R"({"type":"content_block_delta","delta":{"type":"text_delta","text":"a"}})", "begun "},
           {R"({"type":"content_block_start","content_block":{"type":"tool_use"}})", "begun call "},
           {R"({"type":"response.output_item.added","item":{"type":"message","content":[]}})",
            "empty"},
           {R"({"type":"response.output_text.delta","delta":"a"})", "begun "},
           {R"({"response":{"output":[{"type":"function_call"}]}})", "begun call "},
           {R"({"of":"another API"})", ""},
       })) {
    AnswerReader reader(true, 0, false);
    reader.feed(concat("data: ", event, "\n\ndata: [DONE]"));
    reader.finish();
    EXPECT_EQ(concat(reader.has_begun() ? "begun " : "", reader.has_call() ? "call " : "",
                     reader.shortfall() ? "empty" : ""),
              want)
        << event;
  }
}

TEST(ModelAnswers, SoDoesAPlainAnswer) {
  const std::vector<std::pair<std::string, std::string>> rows{
      {R"({"stop_reason":"end_turn","usage":{"input_tokens":7,"output_tokens":9}})", "whole 7+9"},
      {R"({"error":null,"usage":{"input_tokens":7,"output_tokens":9}})", "whole 7+9"},
      {R"({"choices":[{}],"usage":{"prompt_tokens":7,"completion_tokens":9}})", "whole 7+9"},
      {R"([{},{"usageMetadata":{"promptTokenCount":7,"candidatesTokenCount":9}}])", "whole 7+9"},
      {R"({"error":{"status":"UNAVAILABLE","message":"m"}})", "model_error passing"},
      {R"({"usage":{"input_tokens":7)", "broken 100+0 estimated"},
      {"<html>Sign in</html>", "broken 100+0 estimated"},
  };
  for (const auto& [bytes, want] : rows) {
    for (size_t cut = 1; cut <= bytes.size(); ++cut)
      ASSERT_EQ(reading_of(false, bytes, cut), want) << bytes << " in pieces of " << cut;
  }
}

}  // namespace
}  // namespace carrel::turns
